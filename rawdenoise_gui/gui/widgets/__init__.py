"""Widgets. They display state, and change it only through controllers."""
