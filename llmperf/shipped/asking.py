"""What the model takes from a compiled launch, beyond its `Work`."""

import re

from llmperf.analysis.analyzer import Job
from llmperf.shipped.sketch import text_of

_RESTRICT = re.compile(r"\b_*restrict_*\b")


def facts_of(job: Job) -> tuple[bool, int]:
    """A case's `is_read_only` and `guessed_limits`."""
    return bool(_RESTRICT.search(job.subject.kernel.excerpt)), len(job.call.guessed_limits)


def excerpt_of(job: Job) -> str:
    """As the language model reads it."""
    return text_of(job.subject.kernel.excerpt)
