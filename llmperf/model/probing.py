"""Start the head at a ridge regression on the untouched base model's states.

One forward pass over a source costs under half a training step, and a closed form gets far more
from it than a gradient does. So on a small budget most of the learning happens here.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from llmperf.model.card import FROM_TEXT, REMAINDER
from llmperf.model.examples import Example, numbers
from llmperf.model.fitting import folds_of
from llmperf.model.network import Network
from llmperf.model.regression import Floats

# In sources' worth. The one that does best out of fold is taken, or none.
_RIDGES = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Kernels differ far more than one kernel's launches do.
_LAUNCHES = 3
# Corrections beyond this, in log time, count as this.
_MOST = 3.0
_LEAST_SHARE = 0.05


def ridge(inputs: Floats, targets: Floats, weights: Floats, folds: NDArray[np.int64]) -> Floats:
    """All zeros unless some strength beats that on the folds that it did not see."""
    masks = [folds == fold for fold in np.unique(folds)]
    weighted, identity = inputs.T * weights, np.eye(inputs.shape[1])
    gram, moments = weighted @ inputs, weighted @ targets
    errors = dict.fromkeys(_RIDGES, 0.0)
    for held in masks:
        rest = gram - weighted[:, held] @ inputs[held], moments - weighted[:, held] @ targets[held]
        for strength in _RIDGES:
            found = np.linalg.solve(rest[0] + strength * identity, rest[1])
            errors[strength] += weights[held] @ np.abs(inputs[held] @ found - targets[held])
    best = min(errors, key=errors.__getitem__)
    if len(masks) < 2 or errors[best] >= weights @ np.abs(targets):
        return np.zeros(len(identity))
    return np.asarray(np.linalg.solve(gram + best * identity, moments), np.float64)


def _wanted(times_ns: Floats, log_fixed_ns: Floats, log_work: Floats) -> tuple[Floats, Floats]:
    """The corrections to `log_work`, and how much each time says about its work."""
    shares = np.maximum(1 - np.exp(log_fixed_ns) / times_ns, _LEAST_SHARE)
    corrections = np.clip(np.log(shares * times_ns) - log_work, -_MOST, _MOST)
    return np.nan_to_num(corrections), np.nan_to_num(shares**2)


@torch.no_grad()
def probe(network: Network, packs: Iterable[Sequence[Example]]) -> None:
    """Each pack is launches of one source."""
    head, regression = network.head, network.regression
    rows, states = list[Example](), []
    for pack in packs:
        rows += pack[:_LAUNCHES]
        own = network.states([example.prompt for example in pack[:_LAUNCHES]])
        states.append(((own - head.centre) / head.spread).cpu().numpy())
    inputs = np.pad(np.concatenate(states).astype(float), ((0, 0), (0, 1)), constant_values=1)
    weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in states])
    times_ns, folds = np.array([e.time_ns for e in rows]), folds_of([e.family for e in rows])
    fast = np.array([e.fast[:2] if e.fast else (np.nan, np.nan) for e in rows])
    text = regression.log_work(numbers(e.prompt for e in rows))
    starts = {FROM_TEXT: (np.array(regression.log_fixed_ns), text), REMAINDER: tuple(fast.T)}
    for output in range(head.readout.out_features):
        targets, says = _wanted(times_ns, *starts[output])
        found = torch.from_numpy(ridge(inputs, targets, weights * says, folds))
        head.readout.weight[output].copy_(found[:-1])
        head.readout.bias[output].copy_(found[-1])
