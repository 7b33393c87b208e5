"""Slice views, the 3D scene and the editing tools."""
