"""Icons, presets and the manual, read with importlib.resources."""
