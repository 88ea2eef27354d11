"""Pretraining, and adapting a model to one camera."""
