"""Tables, figures and the methods section of a study, and their export."""

from myotome_app.pages.evaluate.page import EvaluatePage

__all__ = ["EvaluatePage"]
