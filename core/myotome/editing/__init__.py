"""Correcting a label map: choosing voxels, changing them, and taking changes back."""
