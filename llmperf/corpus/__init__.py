"""From kernel files to a plan."""
