"""The flags and the rendering of `kubectl cachelet`."""
