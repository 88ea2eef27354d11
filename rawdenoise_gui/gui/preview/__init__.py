"""Incremental rendering of the open photo, before and after denoising. No Qt."""
