"""From runs of a few groups to the work of a whole launch."""
