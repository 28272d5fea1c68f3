"""Split by family, so that no figure rests on a kernel that training saw."""

import hashlib
from collections.abc import Iterable


def merge_families(members: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From (family, code) pairs, each family's representative among those that share code."""
    leader: dict[str, str] = {}
    owner: dict[str, str] = {}

    def find(family: str) -> str:
        while leader.setdefault(family, family) != family:
            leader[family] = leader[leader[family]]
            family = leader[family]
        return family

    for family, code in members:
        first, second = sorted((find(family), find(owner.setdefault(code, family))))
        leader[second] = first
    return {family: find(family) for family in list(leader)}


def split_families(
    families: Iterable[str], validation: float, test: float, seed: int
) -> dict[str, str]:
    """Each family's part. Training gets at least one, then validation, then test."""
    order = sorted(set(families), key=lambda f: hashlib.sha256(f"{seed}/{f}".encode()).digest())

    def count(share: float, available: int) -> int:
        return max(0, min(max(round(share * len(order)), share > 0), available))

    validating = count(validation, len(order) - 1)
    testing = count(test, len(order) - 1 - validating)
    names = ["test"] * testing + ["validation"] * validating + ["train"] * len(order)
    return dict(zip(order, names, strict=False))
