"""Write a source's includes into it, so that it builds on a machine that lacks the headers.

Conditionals and macros stay as they are, for the device's own compiler to decide.
"""

import json
import re
from collections import deque
from pathlib import Path
from typing import Any

from clang.cindex import CursorKind

from llmperf.analysis.unit import MAX_SOURCE_BYTES
from llmperf.errors import SourceError
from llmperf.files import read_text

_PRAGMA_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def inline_includes(parsed: Any, text: str, builtin_headers: str) -> tuple[str, list[str]]:
    """`text` with the headers that clang entered in their places, and those headers' paths."""
    directives = {
        (cursor.location.file.name, cursor.extent.start.line): cursor.extent.end
        for cursor in parsed.cursor.get_children()
        if cursor.kind == CursorKind.INCLUSION_DIRECTIVE and cursor.location.file
    }
    entered = deque(
        (found.depth, found.location.line, found.include.name)
        for found in parsed.get_includes()
        if not found.include.name.startswith(builtin_headers)
    )
    headers = sorted({path for _, _, path in entered})
    room = MAX_SOURCE_BYTES - len(text)
    # Program.text numbers the user's first line 1, after the macros that it puts in front.
    front = text[: text.index("#line 1\n")].count("\n") + 1

    def expand(path: str, content: str, depth: int) -> str:
        nonlocal room
        lines = content.split("\n")
        label = json.dumps("kernel.cl" if depth == 1 else Path(path).name)
        for number in range(1, len(lines) + 1):
            if (end := directives.get((path, number))) is None:
                continue
            # What follows the file's name may open a comment that runs on.
            rest = re.sub(r'^.*?include\s*("[^"]*"|<[^>]*>|\w+)', "", lines[end.line - 1], count=1)
            lines[number - 1 : end.line] = [""] * (end.line - number) + [rest]
            # A header behind a guard is entered only the first time.
            if entered and entered[0][:2] == (depth, end.line):
                header = entered.popleft()[2]
                body = read_text(Path(header), MAX_SOURCE_BYTES, SourceError)
                if (room := room - len(body)) < 0:
                    raise SourceError(
                        f"With its includes the source is over the limit of "
                        f"{MAX_SOURCE_BYTES >> 20} MiB: include less."
                    )
                body = expand(header, _PRAGMA_ONCE.sub("", body), depth + 1)
                resume = end.line - (front if depth == 1 else 0)
                lines[end.line - 1] = (
                    f"#line 1 {json.dumps(Path(header).name)}\n{body}\n"
                    f"#line {resume} {label}\n{rest}"
                )
        return "\n".join(lines)

    return expand(parsed.spelling, text, 1), headers
