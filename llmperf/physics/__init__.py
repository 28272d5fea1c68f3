"""From a launch's `Work` and a device's figures to a time, and to what bounds it."""
