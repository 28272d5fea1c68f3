"""A seeded corpus: one source for each skeleton, with a few kernels in each."""

import itertools
import random

from llmperf.corpus.generator.skeleton import compose
from llmperf.corpus.generator.stages import kernel_text

_DOUBLES = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\n"
# Few, since a new skeleton teaches a model more than a variant of a known one.
_MOST_VARIANTS = 3


def generate(count: int, seed: int) -> dict[str, str]:
    """Sources by family, with `count` kernels in all. A larger count only adds families to them."""
    sources: dict[str, str] = {}
    for number in itertools.count():
        if count <= 0:
            break
        rng = random.Random(f"{seed}/{number}")
        if (skeleton := compose(rng)).family in sources:
            continue
        variants = range(min(rng.randint(1, _MOST_VARIANTS), count))
        text = "\n".join(kernel_text(skeleton, rng, "abc"[variant]) for variant in variants)
        sources[skeleton.family] = _DOUBLES * ("double" in text) + text
        count -= len(variants)
    return sources
