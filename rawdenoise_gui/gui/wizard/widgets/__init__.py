"""The dialogs of the wizard and of the camera model manager."""
