"""Search a kernel's configurations, by prediction and by measurement."""
