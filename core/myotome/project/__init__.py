"""A study as a plain folder: cases, their results, and models."""

from myotome.project.project import Project
from myotome.project.records import Case, Channel, Model, Provenance, Result

__all__ = ["Case", "Channel", "Model", "Project", "Provenance", "Result"]
