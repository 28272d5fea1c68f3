"""What the compiler found in a source file."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from llmperf.analysis.host.formulas import Site
from llmperf.analysis.outline import Outline
from llmperf.arguments import Parameter
from llmperf.core import Launch, Program, Sizes, format_sizes
from llmperf.errors import LaunchError, SourceError

# Twenty times the 99th percentile of kernels on GitHub. It holds with includes written in, too.
MAX_SOURCE_BYTES = 2 << 20


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: tuple[Parameter, ...]
    required_lsize: Sizes | None  # three numbers, from reqd_work_group_size
    dimensions: int
    static_local_bytes: int
    excerpt: str  # the code that the kernel reaches, macros expanded, with no comments
    outline: Outline
    sites: tuple[Site, ...] = field(default=(), hash=False)  # where the source launches it

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Kernel":
        parts = {
            "parameters": tuple(map(Parameter.from_json, record["parameters"])),
            "required_lsize": record["required_lsize"] and tuple(record["required_lsize"]),
            "outline": Outline.from_json(record["outline"]),
            "sites": tuple(map(Site.from_json, record.get("sites", ()))),
        }
        return cls(**{**record, **parts})

    @property
    def unsupported(self) -> str:
        """Why the harness cannot call this kernel; empty if it can."""
        for p in self.parameters:
            if p.space == "opaque":
                return (
                    f"Argument '{p.name}' of {self.name} is {p.type}, and images, samplers and "
                    "pipes cannot be timed: pass the data as a __global buffer."
                )
        return ""

    def constrain(self, launch: Launch) -> Launch:
        """The launch with the local size that the kernel requires, if it requires one."""
        if self.required_lsize is None:
            return launch
        count = len(launch.gsize)
        required = self.required_lsize[:count]
        if max(self.required_lsize[count:], default=1) > 1 or launch.lsize not in (None, required):
            raise LaunchError(
                f"{self.name} declares reqd_work_group_size {format_sizes(self.required_lsize)}, "
                f"which {launch} does not meet: launch it with that lsize."
            )
        return Launch.of(launch.gsize, required)


@dataclass(frozen=True)
class Unit:
    program: Program
    kernels: tuple[Kernel, ...]
    headers: tuple[str, ...]

    def select(self, name: str | None) -> Kernel:
        names = [kernel.name for kernel in self.kernels]
        if not names:
            raise SourceError("The source defines no kernel: mark a function __kernel.")
        if name is None and len(names) == 1:
            return self.kernels[0]
        if name in names:
            return self.kernels[names.index(name)]
        listing = ", ".join(difflib.get_close_matches(str(name), names, n=12, cutoff=0))
        problem = f"{len(names)} kernels" if name is None else f"no kernel named {name!r}"
        raise SourceError(f"The source has {problem}: set kernel to one of {listing}.")
