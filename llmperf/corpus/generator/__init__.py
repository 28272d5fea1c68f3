"""Kernels composed from parts. They are valid, race-free and in bounds by construction."""
