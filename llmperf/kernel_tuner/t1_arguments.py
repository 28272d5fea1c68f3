"""A T1 problem's arguments, as `predict` takes them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from llmperf.errors import ConfigError, LaunchError
from llmperf.kernel_tuner.documents import Part
from llmperf.tuning.expressions import Expression
from llmperf.tuning.problem import Formula
from llmperf.tuning.space import Config, Value

_TYPE = re.compile(r"(bool|u?int(?:8|16|32|64))|(half|float|double)(2|4|8|16)?")
_PROBLEM_SIZE = "ProblemSize"


@dataclass
class Arguments:
    params: Mapping[str, Sequence[Value]]
    problem_size: Sequence[int | str]
    is_cuda: bool
    notes: list[str] = field(default_factory=list)
    _passed: list[Formula] = field(default_factory=list)
    _local: list[Formula] = field(default_factory=list)

    def passed(self, config: Config) -> list[Any] | None:
        return [own(config) for own in self._passed] or None

    def local_bytes(self, config: Config) -> int:
        return sum(own(config) for own in self._local)

    def share(self, size: int | str) -> None:
        self._local.append(self._amount(size))

    def add(self, argument: Part) -> None:
        memory = argument.get("MemoryType", str).lower()
        if memory == "scalar" or (memory == "symbol" and not self.is_cuda):
            value = self._scalar(argument)
            self._passed.append(lambda _: value)
        elif memory in ("vector", "local"):
            size = self._size_bytes(argument)
            if memory == "local":
                self._local.append(lambda config: size(config) or 0)
            if memory == "vector" or not self.is_cuda:
                self._passed.append(lambda config: {"bytes": n} if (n := size(config)) else None)
        elif memory != "symbol":  # a variable of the module, and no parameter
            raise argument.error(f"MemoryType is {memory!r:.40}: write Scalar, Vector or Local.")

    def _amount(self, given: int | float | str) -> Formula:
        """Kernel Tuner gives a size each parameter's whole list, as in `max(filter_width)`."""
        size = Expression(str(given), [*self.params, _PROBLEM_SIZE])
        problem = {_PROBLEM_SIZE: list(self.problem_size)}
        fixed = None
        with suppress(ConfigError, ZeroDivisionError):
            fixed = size({name: list(own) for name, own in self.params.items()} | problem)

        def amount(config: Config) -> int:
            found = fixed
            with suppress(ZeroDivisionError):
                found = found if isinstance(found, int | float) else size({**config, **problem})
            if not isinstance(found, int | float) or not 0 <= found < 2**48:
                raise LaunchError(f"The size {size.text!r:.80} comes to {found!r:.40}: mend it.")
            return int(found)

        return amount

    def _size_bytes(self, argument: Part) -> Formula:
        """It gives None where the size is to be inferred."""
        given = argument.get("Size", int, float, str, default=None)
        if str(given) == "1" and argument.fields.get("AccessType") == "ReadOnly":
            name = argument.fields.get("Name", "An input")
            self.notes.append(f"{name!s:.60} has Size 1, taken as a placeholder: it is inferred.")
            given = None
        if given is None:
            return lambda _: None
        count = self._amount(given)
        item_bytes = argument.get("TypeSize", int, default=0) or _item(argument).nbytes
        return lambda config: count(config) * item_bytes

    @staticmethod
    def _scalar(argument: Part) -> Any:
        value = argument.get("FillValue", int, float, default=None)
        if value is None or argument.get("FillType", str, default="Constant") != "Constant":
            return None
        if not abs(value) < 1e308:
            raise argument.error(f"FillValue is {value!r:.40}: write a finite number.")
        if argument.get("Type", str) == "custom":
            return None
        if len(item := _item(argument)) > 1:
            with np.errstate(over="ignore"):
                return {"raw": (item + float(value)).tobytes().hex()}
        return float(value) if item.dtype.kind == "f" else int(value)


def _item(argument: Part) -> np.ndarray[Any, Any]:
    """One element, of zeros."""
    name = argument.get("Type", str).lower()
    if not (found := _TYPE.fullmatch(f"{name}32" if name in ("int", "uint") else name)):
        raise argument.error(
            f"Type is {name!r:.40}: write one such as int32, float or double2, or add TypeSize."
        )
    return np.zeros(int(found[3] or 1), found[1] or found[2].replace("float", "single"))
