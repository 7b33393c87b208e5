"""Training models, searching for settings, and keeping the models."""

from myotome_app.pages.train.page import TrainPage

__all__ = ["TrainPage"]
