"""Kernel Tuner's files, and a search strategy for its `tune_kernel`. Only `Strategy` is public."""

from llmperf.kernel_tuner.strategy import Strategy

__all__ = ["Strategy"]
