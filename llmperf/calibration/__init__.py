"""Adapt a shipped model to one device, from a few of its times."""

# In a calibration's folder.
FILE = "calibration.json"
ROWS = "rows"
