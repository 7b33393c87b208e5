"""Checking, correcting and signing off segmentations."""

from myotome_app.pages.review.page import ReviewPage

__all__ = ["ReviewPage"]
