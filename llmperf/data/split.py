"""Split by family, so that no figure rests on a kernel that training saw."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from llmperf.errors import DataError
from llmperf.files import read_versioned, write_json

# Parquet readers skip a name with an underscore in front, and `datasets` one with this suffix.
_FILE, _FORMAT = "_families.splits", "llmperf-splits"


def stated_splits(folder: Path) -> dict[str, str]:
    """Each family's part, as the data set's tables gave it; empty if they gave none."""
    if not (path := Path(folder, _FILE)).is_file():
        return {}
    splits = read_versioned(path, _FORMAT, 1, DataError).get("families")
    if not isinstance(splits, dict):
        raise DataError(f"{path} is damaged: remove it, and import the tables again.")
    return splits


def state_splits(folder: Path, splits: Mapping[str, str]) -> None:
    """Families that are not named keep their part."""
    if (families := (stated := stated_splits(folder)) | dict(splits)) != stated:
        write_json(folder / _FILE, {"format": _FORMAT, "version": 1, "families": families})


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


def shuffled(families: Iterable[str], seed: int | str) -> list[str]:
    """Two families come in the same order whatever others there are."""
    return sorted(set(families), key=lambda f: hashlib.sha256(f"{seed}/{f}".encode()).digest())


def split_families(
    families: Iterable[str],
    validation: float,
    test: float,
    seed: int,
    test_only: Collection[str] = (),
) -> dict[str, str]:
    """Each family's part. Training gets at least one, then validation, then test.

    `test_only` families count towards the test share, and are trained on only if there is no other.
    Validation then takes at most a third of the rest.
    """
    everything = shuffled(families, seed)
    order = [family for family in everything if family not in test_only] or everything

    def count(share: float, given: int, available: int) -> int:
        return max(0, min(max(round(share * len(everything)), share > 0) - given, available))

    most = len(order) - 1 if len(order) == len(everything) else len(order) // 3
    validating = count(validation, 0, max(most, min(len(order) - 1, 1)))
    testing = count(test, len(everything) - len(order), len(order) - 1 - validating)
    names = ["test"] * testing + ["validation"] * validating + ["train"] * len(order)
    return dict.fromkeys(everything, "test") | dict(zip(order, names, strict=False))
