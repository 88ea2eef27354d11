"""Image signal processing: demosaicing, development to sRGB, alignment and quality metrics."""
