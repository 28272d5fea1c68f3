"""What a source says of itself: `// llmperf: tune TILE=8,16` and `// llmperf: test-only`."""

import math
import random
import re
from functools import lru_cache

from llmperf.errors import SourceError

_MARK = re.compile(r"^[ \t]*/[/*][ \t]*llmperf:[ \t]*(tune|test[-_ ]only)\b([^*\n]*)", re.I | re.M)
_TUNABLE = re.compile(r"\s+([A-Za-z_]\w*)\s*=\s*([\w.+-]+(?:\s*,\s*[\w.+-]+)*)\s*")


@lru_cache(64)
def is_test_only(source: str) -> bool:
    return any(word.lower() != "tune" for word, _ in _MARK.findall(source))


def is_generated(family: str) -> bool:
    return bool(re.fullmatch("gen_[0-9a-f]{10}", family))


def tunables(source: str) -> dict[str, list[str]]:
    found = {}
    for word, rest in _MARK.findall(source):
        if word.lower() != "tune":
            continue
        if not (parts := _TUNABLE.fullmatch(rest)):
            raise SourceError(
                f"Cannot read 'tune{rest[:60]}': write one macro a line, as in "
                "`// llmperf: tune TILE=8,16,32`."
            )
        found[parts[1]] = list(dict.fromkeys(value.strip() for value in parts[2].split(",")))
    return found


def variants(space: dict[str, list[str]], count: int, rng: random.Random) -> list[dict[str, str]]:
    """Up to `count` distinct settings of the macros. A larger count only adds to them."""
    found: dict[tuple[str, ...], None] = {}
    while space and len(found) < min(count, math.prod(map(len, space.values()))):
        found[tuple(rng.choice(values) for values in space.values())] = None
    return [dict(zip(space, values, strict=True)) for values in found]
