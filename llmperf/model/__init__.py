"""The prompt, the network, its training and scoring, and the predictor."""
