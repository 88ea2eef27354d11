"""The state that the window shows: plain values with no Qt, threads or processes."""
