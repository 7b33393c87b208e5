"""The steps of a study, one page each. A page holds no science and no file handling."""
