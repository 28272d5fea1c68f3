"""The model of real GPUs that comes with the package: its parts, its training and its answers."""
