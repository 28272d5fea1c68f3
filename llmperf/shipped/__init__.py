"""The model of real GPUs that comes with the package: its parts, its training and its answers."""

from pathlib import Path

FOLDER = Path(__file__).with_name("files")
# In that folder, and in any other that holds such a model.
FILE = "gpus.json"
