"""Run a module on tensors that have no data, and record what a GPU would be asked to do."""
