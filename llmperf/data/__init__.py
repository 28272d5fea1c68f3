"""Store, read and split measured rows."""
