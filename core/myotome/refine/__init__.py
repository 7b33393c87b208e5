"""Post-processing methods, one a file, behind one signature."""
