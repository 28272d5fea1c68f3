"""Run a sample of a launch's work-items in NumPy, as far as it decides branches and addresses."""
