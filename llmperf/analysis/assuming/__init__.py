"""The likeliest values of the scalars that a user leaves open."""
