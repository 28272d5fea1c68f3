"""What is known of a device, how people name it, and which launches it takes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from llmperf.core import Launch, Sizes, format_sizes
from llmperf.errors import LaunchError

# Words that make another product of the name before them: an RTX 4070 Ti is no RTX 4070.
_VARIANTS = {"ti", "super", "xt", "xtx", "gre", "laptop"}


def name_words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", name.lower()))


@dataclass(frozen=True)
class Device:
    name: str
    kind: str  # gpu, cpu or other
    platform: str
    driver: str
    compute_units: int
    max_group_items: int
    max_lsize: Sizes
    local_mem_bytes: int
    global_mem_bytes: int
    max_buffer_bytes: int
    max_constant_bytes: int

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Device":
        known = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        return cls(**{**known, "max_lsize": tuple(record["max_lsize"])})

    @property
    def slug(self) -> str:
        """A CPU's slug says so, lest its times be taken for a GPU's."""
        words = name_words(self.name)
        return "-".join(["cpu", *words] if self.kind == "cpu" and words[:1] != ["cpu"] else words)

    @property
    def identity(self) -> tuple[str, str, str, int]:
        """Times taken under different identities are not comparable."""
        return self.name, self.platform, self.driver, self.compute_units

    def answers_to(self, query: str) -> bool:
        """Whether `query` is whole words of the name, however spaced: "rtx4090", not "A10"."""
        wanted = "".join(name_words(query))
        words = [*self.slug.split("-"), self.kind, *name_words(self.platform)]
        ends = (b for b in range(len(words) + 1) if not _VARIANTS & set(words[b : b + 1]))
        runs = ("".join(words[a:b]) for b in ends for a in range(b))
        return wanted in runs

    def check(self, launch: Launch, local_bytes: int, largest_buffer_bytes: int = 0) -> None:
        """Raise if the device would refuse the launch whatever the kernel."""
        if launch.group_items > self.max_group_items or any(
            n > limit for n, limit in zip(launch.lsize or (), self.max_lsize, strict=False)
        ):
            raise LaunchError(
                f"lsize {format_sizes(launch.lsize)} is too large for {self.slug}, which takes "
                f"{self.max_group_items} work-items a group and at most "
                f"{format_sizes(self.max_lsize)}: use a smaller lsize."
            )
        if local_bytes > self.local_mem_bytes:
            raise LaunchError(
                f"The launch needs {local_bytes} bytes of local memory and {self.slug} has "
                f"{self.local_mem_bytes}: use smaller __local buffers, local_bytes or lsize."
            )
        if largest_buffer_bytes > self.max_buffer_bytes:
            raise LaunchError(
                f"The launch needs a buffer of {largest_buffer_bytes} bytes and {self.slug} allows "
                f"{self.max_buffer_bytes}: use a smaller gsize, or give smaller buffers in args."
            )

    def __str__(self) -> str:
        return f"{self.slug} ({self.platform} {self.driver}, {self.compute_units} compute units)"
