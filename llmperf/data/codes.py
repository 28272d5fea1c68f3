"""Source text without what does not change its meaning, and the digest that names a kernel."""

import re
from functools import lru_cache

from llmperf.harness.plan import digest

_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//[^\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)


def without_comments(code: str) -> str:
    return _COMMENT.sub(lambda found: " " if found[1] else found[0], code)


@lru_cache(64)
def compact(code: str) -> str:
    """Code in as few tokens as keep its meaning."""
    code = without_comments(code)
    code = re.sub(
        r"\b__(?=kernel\b|global\b|local\b|constant\b)|\b(__private|restrict)\b", "", code
    )
    # Clang prints 0.1f as 0.100000001F, and a digit is a token.
    code = re.sub(r"\b(\d+\.\d*(?:E[-+]\d+)?)(F?)", _short_literal, code)
    return re.sub(r" ?([^\w ]) ?", r"\1", " ".join(code.split()))


def _short_literal(found: re.Match[str]) -> str:
    digits = f"{float(found[1]):.2g}"
    return digits + ("" if "." in digits or "e" in digits else ".") + found[2].lower()


@lru_cache(64)
def code_of(excerpt: str, name: str) -> str:
    """The same for a kernel whatever its name, file, layout and comments."""
    return digest(compact(excerpt).replace(f" {name}(", "("))
