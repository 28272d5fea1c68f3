"""Fit the constants to measured times."""

from types import SimpleNamespace as Columns

import numpy as np
import torch

from llmperf.physics.gpu_time import times_of
from llmperf.physics.model import Floats
from llmperf.physics.nominal import NOMINAL
from llmperf.shipped.constants import Constants
from llmperf.shipped.table import ALL, Table

# How far a constant is expected to move, in the log: for all GPUs, for a kind, and for one GPU.
_USUAL_SPREADS = (0.4, 0.15, 0.03)
_SPREADS = {
    **{name: (0.1, 0.2, 0.04) for name in NOMINAL if name.startswith("all_")},
    **dict.fromkeys(("read", "write", "fp32"), (0.1, 0.03, 0.01)),
    "clock": (0.05, 0.05, 0.08),
    "all_memory": (0.05, 0.1, 0.08),
    "fp64": (0.2, 0.1, 0.15),
    # These belong to the driver and the host, which differ from one machine to the next.
    "launch_ns": (0.5, 0.3, 0.3),
    "event_ns": (0.5, 0.2, 0.5),
    "host_ns": (0.01, 0.01, 3.0),
}
# Errors in log time beyond this count less and less, so that misjudged data does not steer the fit.
_ROBUST = 0.15
# The weight of those expectations against the rows, chosen by cross-validation.
_PRIOR = 0.3
_STEPS = 70


def fit_constants(table: Table, log_ns: Floats, weights: Floats) -> Constants:
    """A weight of one is about one kernel's evidence."""
    present = [table.circles[i] for i in np.unique(table.gpu_index)]
    circles = sorted({circle for own in present for circle in own})
    belongs = torch.tensor([[float(c in own) for c in circles] for own in table.circles])
    levels = [0 if c == ALL else 2 if c[0] == "=" else 1 for c in circles]
    spreads = torch.tensor([_SPREADS.get(name, _USUAL_SPREADS) for name in NOMINAL]).T[levels]
    figures = Columns(**{k: torch.tensor(v, dtype=torch.float32) for k, v in table.figures.items()})
    nominal, index = torch.tensor([*NOMINAL.values()]), torch.tensor(table.gpu_index)
    targets, shares = (torch.tensor(own, dtype=torch.float32) for own in (log_ns, weights))
    one_hot = torch.nn.functional.one_hot(index, len(table.circles)).float().T
    moves = torch.zeros(spreads.shape, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [moves], max_iter=_STEPS, history_size=30, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        values = (nominal * (belongs @ (moves * spreads)).clamp(-6, 6).exp()).T @ one_hot
        times = times_of(figures, Columns(**dict(zip(NOMINAL, values, strict=True))), torch)
        errors = (times.fixed_ns + times.busy_ns).log() - targets
        misfit = shares @ (errors / _ROBUST).square().log1p()
        total: torch.Tensor = misfit + _PRIOR * moves.square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    changes = (moves * spreads).detach().double().round(decimals=4).tolist()
    named = (dict(zip(NOMINAL, own, strict=True)) for own in changes)
    return Constants(dict(zip(circles, named, strict=True)))
