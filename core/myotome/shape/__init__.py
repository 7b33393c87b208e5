"""Shape models and registration, in NumPy and SciPy."""
