"""Kernel Tuner's files, and a search strategy for its `tune_kernel`."""
