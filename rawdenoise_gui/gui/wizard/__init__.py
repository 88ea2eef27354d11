"""The fine-tuning wizard and the camera model manager. Imports go launcher → widgets → controllers → state."""
