"""Model files, and the models that are installed."""
