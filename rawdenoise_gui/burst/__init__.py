"""Merging the frames of a hand-held burst into one frame with less noise."""
