"""RawDenoise removes noise from camera RAW files."""

__version__ = "0.2.0"
