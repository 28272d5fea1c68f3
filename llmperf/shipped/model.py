"""The shipped model's parts, and the folder that holds them."""

from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Base:
    name: str
    revision: str | None
    layers: int | None
    max_source_tokens: int


class Readings(NamedTuple):
    states: Any
    amounts: Any
