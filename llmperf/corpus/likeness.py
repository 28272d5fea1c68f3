"""Find sources that are nearly the same, whatever their names, numbers, layout and comments."""

import re
from collections.abc import Sequence

from llmperf.data.codes import without_comments
from llmperf.data.split import merge_families

_TOKEN = re.compile(r"([A-Za-z_]\w*)(\s*\()?|(\d[\w.]*)|\S")
_KEYWORD = re.compile(
    r"(__)?(global|local|constant)|else|do|break|continue|return|struct"
    r"|(u?(char|short|int|long)|float|double|half)\d*"
)
_NOISE = {"const", "restrict", "__restrict", "volatile", "inline", "static", "{", "}"}
_BUILT_IN = re.compile(
    r"if|for|while|switch|barrier|(get|atomic|atom|native|convert)_\w+|[a-z]{3,5}\d?"
)
# A function of the source's own may have a name as short as a built-in's.
_DECLARED = re.compile(r"\b(\w+)[ \t]+(\w+)\s*\(")
_STATEMENTS = {"return", "else", "do", "unroll"}
_SHINGLE_TOKENS, _PERMUTATIONS = 8, 128
# The share of their runs of tokens that two near-duplicates have in common.
_LIKENESS = 0.8


def _shingles(text: str) -> set[bytes]:
    tokens, code = [], without_comments(text)
    own = {name for before, name in _DECLARED.findall(code) if before not in _STATEMENTS}
    for found in _TOKEN.finditer(code):
        word, is_call, number = found.groups()
        is_built_in = is_call and word not in own and _BUILT_IN.fullmatch(word)
        if word and not (_KEYWORD.fullmatch(word) or is_built_in):
            word = "" if word in _NOISE else "name"
        token = (
            "0" if number else found[0] if word is None else word.lstrip("_") + "(" * bool(is_call)
        )
        tokens += [token] * (bool(token) and token not in _NOISE)
    starts = range(max(len(tokens) - _SHINGLE_TOKENS + 1, 1))
    return {" ".join(tokens[i : i + _SHINGLE_TOKENS]).encode() for i in starts}


def leaders(texts: Sequence[str]) -> list[int]:
    """For each text, the position of the first that a chain of near-duplicates links it to."""
    if len(texts) < 2:
        return [0] * len(texts)
    from datasketch import MinHash, MinHashLSH

    # Candidates are sought more widely, and then compared one by one.
    index = MinHashLSH(_LIKENESS - 0.1, _PERMUTATIONS)
    sketches = MinHash.bulk(map(_shingles, texts), num_perm=_PERMUTATIONS)
    names = [f"{position:09}" for position in range(len(texts))]
    links = [(name, name) for name in names]
    for position, sketch in enumerate(sketches):
        likenesses = {other: sketch.jaccard(sketches[other]) for other in index.query(sketch)}
        links += [(names[position], names[i]) for i, own in likenesses.items() if own >= _LIKENESS]
        if max(likenesses.values(), default=0) < 1:  # or a thousand alike would meet each other
            index.insert(position, sketch)
    found = merge_families(links)
    return [int(found[name]) for name in names]
