"""What can be known of a kernel's IR without a launch."""
