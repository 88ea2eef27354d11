"""Describing and estimating a sensor's noise."""
