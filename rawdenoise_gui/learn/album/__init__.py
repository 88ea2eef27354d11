"""Learning a sensor from ordinary photos, which have no reference."""
