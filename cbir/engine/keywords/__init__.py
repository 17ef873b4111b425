"""Learning and predicting keywords."""
