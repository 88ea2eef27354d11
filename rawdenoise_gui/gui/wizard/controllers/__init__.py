"""The wizard's background work."""
