"""The wizard's state: plain values with no Qt."""
