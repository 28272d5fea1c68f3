"""Keep what one launch wrote, and hold other launches against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llmperf.arguments import Field, Parameter
from llmperf.harness.outcome import Failure, Status

Bytes = NDArray[np.uint8]

# A float that moves by more of its last places than this was meant to move.
_ROUNDINGS = 16


def _values(contents: Bytes, parameter: Parameter, field: Field) -> NDArray[Any]:
    dtype, stride = np.dtype(field.dtype), parameter.size_bytes
    count = 3 if parameter.type.rstrip(" *").endswith("3") and field.count == 4 else field.count
    shape = len(contents) // stride, count
    return np.ndarray(shape, dtype, contents.data, field.offset, (stride, dtype.itemsize))


def _are_close(
    got: NDArray[Any], known: NDArray[Any], first: NDArray[Any], tolerance: float | None
) -> NDArray[np.bool_]:
    eps = np.finfo(known.dtype).eps
    share = eps**0.5 if tolerance is None else tolerance
    sizes = np.abs(known[np.isfinite(known) & (known != first)])
    typical = float(np.median(sizes)) if sizes.size else 0.0
    is_close: NDArray[np.bool_] = np.isclose(got, known, share, share * typical, equal_nan=True)
    if tolerance is None:  # a small update that was skipped is close too
        rounding = _ROUNDINGS * eps
        is_close &= (got != first) | np.isclose(first, known, rounding, rounding * typical)
    return is_close


def difference(
    found: Bytes, wanted: Bytes, initial: Bytes, parameter: Parameter, tolerance: float | None
) -> str:
    """How a buffer departs from `wanted`, over the length that both have; empty if it does not.

    Floats may be off by `tolerance` of their size plus that of a typical result, since a sum in
    another order loses digits to cancellation. By default that leaves half of a type's digits.
    """
    length = min(len(found), len(wanted))
    for field in parameter.fields if length >= parameter.size_bytes else ():
        got, known, first = (
            _values(own[:length], parameter, field) for own in (found, wanted, initial)
        )
        if (is_same := got == known).all():
            continue
        if not field.is_integer:
            is_same = _are_close(got, known, first, tolerance)
        if len(wrong := np.argwhere(~is_same)):
            at, member = tuple(wrong[0]), f".{field.name}" * bool(field.name)
            return (
                f"{parameter.name}[{at[0]}]{member} is {got[at]!s}, not {known[at]!s}, and "
                f"{len(wrong)} of {got.size} values differ"
            )
    return ""


def is_overflown(contents: Bytes, parameter: Parameter) -> bool:
    """Whether most of some field's values are infinite or NaN, as wrong results would be too."""
    fields = parameter.fields if len(contents) >= parameter.size_bytes else ()
    return any(np.isfinite(_values(contents, parameter, own)).mean() < 0.5 for own in fields)


@dataclass(frozen=True)
class Check:
    """It lies in a folder, and so outlives a worker that a later launch brings down."""

    folder: str
    is_reference: bool
    names: Sequence[str] | None = None  # by default, the buffers that the reference changes
    tolerance: float | None = None

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    def covers(self, name: str, is_written: bool) -> bool:
        if not self.is_reference:
            return self.path(name).exists()
        return is_written if self.names is None else name in self.names

    def apply(self, parameter: Parameter, contents: Bytes, initial: Bytes) -> None:
        path = self.path(parameter.name)
        try:
            if self.is_reference:
                contents.tofile(path)
            elif fault := difference(
                contents, np.fromfile(path, np.uint8), initial, parameter, self.tolerance
            ):
                raise Failure(Status.WRONG_RESULT, f"Its results are not the baseline's: {fault}.")
        except OSError as cause:
            reason = f"Cannot keep results in {self.folder} ({cause.strerror}): set TMPDIR."
            raise Failure(Status.SKIPPED, reason) from None
