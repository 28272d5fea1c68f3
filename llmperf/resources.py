"""Where the bundled `conf/`, `datasets/` and `kernels/` lie."""

from pathlib import Path


def bundled(name: str) -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name
