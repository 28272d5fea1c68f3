"""From source to signatures, and from a launch to the arguments that it needs."""
