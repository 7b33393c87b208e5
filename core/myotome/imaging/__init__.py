"""Voxels together with their geometry. The world frame is RAS, in mm."""

from myotome.imaging.coverage import Coverage
from myotome.imaging.grid import Box, Grid
from myotome.imaging.probabilities import Probabilities
from myotome.imaging.structure import Side, Structure
from myotome.imaging.volume import Image, LabelMap

__all__ = ["Box", "Coverage", "Grid", "Image", "LabelMap", "Probabilities", "Side", "Structure"]
