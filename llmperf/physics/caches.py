"""What a cache keeps."""


def missed(working_bytes: float, cache_bytes: float) -> float:
    """The share of reuse that a cache loses; it starts well before the cache is full."""
    pressure = (working_bytes / max(cache_bytes, 1)) ** 2
    return pressure / (1 + pressure)
