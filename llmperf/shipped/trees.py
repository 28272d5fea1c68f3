"""A sum of regression trees, kept as plain numbers so that NumPy alone evaluates it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from llmperf.physics.model import Floats
from llmperf.shipped.table import Ints


@dataclass(frozen=True, eq=False)
class Trees:
    """Nodes are in one list, where a split's lower child follows it."""

    names: tuple[str, ...]
    roots: Ints
    traits: Ints  # by node: what it asks about, or -1 for a leaf
    values: Floats  # a split's threshold, or a leaf's value
    uppers: Ints  # a split's other child

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Trees":
        roots, traits, uppers = (np.array(record[k], int) for k in ("roots", "traits", "uppers"))
        found = cls(
            tuple(record["names"]), roots, traits, np.array(record["values"], float), uppers
        )
        splits, count = np.flatnonzero(traits >= 0), len(traits)
        if not (
            len(uppers) == len(found.values) == count
            and np.isfinite(found.values).all()
            and (traits < len(found.names)).all()
            and ((roots >= 0) & (roots < count)).all()
            and ((splits < uppers[splits]) & (uppers[splits] < count)).all()
        ):
            raise ValueError("trees whose nodes do not fit together")
        return found

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(own).tolist() for name, own in vars(self).items()}

    def __call__(self, traits: Mapping[str, Floats]) -> Floats:
        columns = np.column_stack([traits[name] for name in self.names])
        rows, nodes = np.arange(len(columns))[:, None], np.tile(self.roots, (len(columns), 1))
        while ((asked := self.traits[nodes]) >= 0).any():
            is_lower = columns[rows, asked] <= self.values[nodes]
            nodes = np.where(asked < 0, nodes, np.where(is_lower, nodes + 1, self.uppers[nodes]))
        return np.asarray(self.values[nodes].sum(1))
