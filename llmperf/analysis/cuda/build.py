"""Compile one kernel of a preprocessed source, by the cheapest route that works."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from llmperf.analysis.compiler import TIMEOUT_S, Refused, run_clang
from llmperf.analysis.cuda.cut import Cut
from llmperf.analysis.cuda.declarations import Declaration, Kind
from llmperf.analysis.cuda.diagnosis import Complaint, complaints, needs_nvidia, root_cause
from llmperf.analysis.cuda.prelude import nvidia_prelude, own_prelude
from llmperf.analysis.cuda.selection import Choice
from llmperf.analysis.cuda.tokens import Tokens
from llmperf.analysis.cuda.toolchain import compile_flags, nvidia_folders

# Each try drops all that clang complained of, so more are needed only for chains of declarations.
_MAX_TRIES = 8
_WIDER = re.compile(r"no matching|invalid operands|no viable|invalid argument type|no type named")
_NEWER = re.compile(
    r"'(concept|requires|consteval|constinit|bit_cast|popcount)'|'auto' not|typename"
)
_FATAL = re.compile(r"static assertion failed")


@dataclass(frozen=True)
class Built:
    ir: str
    cut: Cut
    dropped: tuple[Complaint, ...]  # why each declaration that was reached is left out
    nvidia: bool


class Failed(Exception):
    def __init__(self, complaint: Complaint) -> None:
        self.complaint = complaint


class Builder:
    def __init__(
        self, tokens: Tokens, declarations: list[Declaration], choice: Choice, absent: Sequence[str]
    ) -> None:
        self._tokens, self._declarations, self._choice = tokens, declarations, choice
        self._absent = absent
        self._deadline = time.monotonic() + TIMEOUT_S

    def build(self, whole_source: str, user_flags: Sequence[str]) -> Built:
        """Our own headers; then NVIDIA's, if installed; then theirs with nothing cut."""
        try:
            return self._from_cut(nvidia=False)
        except Failed as failure:
            complaint = failure.complaint
        for_nvidia = needs_nvidia(complaint, self._tokens)
        is_syntax = complaint.text.startswith("expected") and not for_nvidia
        if is_syntax or not nvidia_folders() or not self._has_time():
            raise Failed(complaint)
        try:
            return self._from_cut(nvidia=True)
        except Failed as failure:
            complaint = failure.complaint if for_nvidia else complaint
        if self._has_time():
            with suppress(Refused):
                text = nvidia_prelude("", set(), set(), ()) + whole_source + self._choice.entry
                ir = run_clang([*user_flags, *compile_flags(17, nvidia=True)], text)
                return Built(ir, self.cut(self._choice.declarations), (), nvidia=True)
        raise Failed(complaint)

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline

    def cut(
        self, roots: Sequence[Declaration], dropped: Sequence[Complaint] = (), narrow: bool = True
    ) -> Cut:
        left_out = {complaint.owner for complaint in dropped if complaint.owner}
        words = self._choice.words
        return Cut(self._tokens, self._declarations, set(roots), words, left_out, narrow)

    def _prelude(self, cut: Cut, nvidia: bool) -> str:
        declared = {
            name
            for d in cut.kept
            if d.kind in (Kind.TYPE, Kind.ALIAS, Kind.VARIABLE) and d.parent is None
            if "using" not in d.specifiers or "=" in self._tokens.words[d.start : d.end]
            if d.body or d.kind is not Kind.TYPE or "enum" in d.specifiers
            for name in d.names
        }
        text = cut.text + self._choice.entry
        if nvidia:
            return nvidia_prelude(text, cut.names, declared, self._absent)
        return own_prelude(text, cut.names, declared)

    def _from_cut(self, nvidia: bool) -> Built:
        """Names alone reach too much, so what does not compile is dropped: the kernel may not
        need it. If it does, it fails in turn."""
        roots, narrow, standard = self._choice.declarations, True, 17
        dropped: dict[Declaration | None, Complaint] = {}
        for _ in range(_MAX_TRIES):
            cut = self.cut(roots, list(dropped.values()), narrow)
            prelude = self._prelude(cut, nvidia)
            try:
                text = prelude + cut.text + self._choice.entry
                ir = run_clang(compile_flags(standard, nvidia=nvidia), text)
                return Built(ir, cut, tuple(dropped.values()), nvidia)
            except Refused as refusal:
                found = complaints(refusal, prelude, cut, roots[-1])
            texts = " ".join(complaint.text for complaint in found)
            spare = [c for c in found if c.owner and c.owner not in roots]
            if not self._has_time() or _FATAL.match(found[0].text):
                break
            if standard == 17 and _NEWER.search(texts):
                standard = 20
            elif narrow and _WIDER.search(texts) and self._widens(cut, list(dropped.values())):
                narrow = False
            elif spare and not self._misses_dropped(found, dropped):
                for complaint in spare:
                    dropped.setdefault(complaint.owner, complaint)
            else:
                break
        needed = [c for c in found if c.owner in roots] or found
        # A function with a parameter of unknown type is first taken for a variable.
        needed = [c for c in needed if "incomplete type 'void'" not in c.text] or needed
        raise Failed(root_cause(needed[0], dropped.values()))

    def _widens(self, cut: Cut, dropped: list[Complaint]) -> bool:
        return self.cut(self._choice.declarations, dropped, narrow=False).kept != cut.kept

    def _misses_dropped(
        self, found: list[Complaint], dropped: dict[Declaration | None, Complaint]
    ) -> bool:
        """Whether the kernel itself needs something that is gone, so that no try can succeed."""
        own = (c for c in found if c.owner in self._choice.declarations)
        return any(root_cause(c, dropped.values()) is not c for c in own)
