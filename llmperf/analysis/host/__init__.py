"""What a CUDA source's host code says of the launches of one kernel."""
