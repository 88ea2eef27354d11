"""Scoring and ranking models."""
