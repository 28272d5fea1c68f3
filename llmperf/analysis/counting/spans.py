"""Sets of bytes as sorted runs, and their size once they are repeated at even steps."""

from dataclasses import dataclass, replace

import numpy as np

from llmperf.analysis.running.lanes import Integers

# Past this many runs, a few copies stand for all.
_MAX_RUNS = 1024


@dataclass(frozen=True)
class Span:
    starts: Integers
    ends: Integers
    grain: int  # memory comes in pieces of this size, so shorter gaps are filled
    scale: float = 1.0  # how many times the runs shown there are in all

    @classmethod
    def of(cls, starts: Integers, ends: Integers, grain: int, scale: float = 1.0) -> "Span":
        if len(starts) > 1:
            # Starts and ends may be sorted apart, since only the gaps between runs matter.
            starts, ends = np.sort(starts), np.sort(ends)
            gaps = np.flatnonzero(starts[1:] - ends[:-1] >= grain)
            starts = np.concatenate([starts[:1], starts[1:][gaps]])
            ends = np.concatenate([ends[gaps], ends[-1:]])
        return cls(starts, ends, grain, scale)

    @property
    def shown_bytes(self) -> int:
        """In whole grains. Runs are a grain apart, so that no two share one."""
        return int((-(-self.ends // self.grain) - self.starts // self.grain).sum()) * self.grain

    @property
    def size_bytes(self) -> float:
        return self.shown_bytes * self.scale

    def _copies(self, step: int, count: int) -> "Span":
        shifts = np.arange(count)[:, None] * step
        starts, ends = (self.starts + shifts).ravel(), (self.ends + shifts).ravel()
        return Span.of(starts, ends, self.grain, self.scale)

    def repeated(self, step: int, count: int) -> "Span":
        """With copies of itself at `step`, 2 x `step`, and so on: `count` in all."""
        if count < 2 or not step:
            return self
        if step < int((self.ends - self.starts).min()) + self.grain:
            return Span.of(self.starts, self.ends + step * (count - 1), self.grain, self.scale)
        shown = max(_MAX_RUNS // len(self.starts), 4)
        if count <= shown:
            return self._copies(step, count)
        if step >= int(self.ends[-1] - self.starts[0]) + self.grain:
            return replace(self._copies(step, 4), scale=self.scale * count / 4)
        half, whole = self._copies(step, shown // 2), self._copies(step, shown)
        growth = (whole.shown_bytes - half.shown_bytes) / (shown - shown // 2)
        return replace(whole, scale=self.scale * (1 + growth * (count - shown) / whole.shown_bytes))


def union_bytes(spans: list[tuple[Span, float]]) -> float:
    """Of spans and their sizes, which overlap in whole as their shown runs do."""
    if len(spans) < 2:
        return sum(size for _, size in spans)
    starts = np.concatenate([span.starts for span, _ in spans])
    ends = np.concatenate([span.ends for span, _ in spans])
    shown = Span.of(starts, ends, spans[0][0].grain).shown_bytes
    sizes = [size for _, size in spans]
    return max(*sizes, shown * sum(sizes) / sum(span.shown_bytes for span, _ in spans))
