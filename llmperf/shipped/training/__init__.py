"""Training the shipped model, and scoring it."""
