"""Real noisy frames paired with their references."""
