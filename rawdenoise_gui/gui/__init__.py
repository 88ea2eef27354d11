"""The window. Only this package imports Qt. Imports go window → widgets → controllers → preview → state."""
