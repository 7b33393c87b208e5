"""Shape models and registration, in NumPy, SciPy and Numba."""
