"""Time small layers on a torch device, and fit the costs of its operators to them."""
