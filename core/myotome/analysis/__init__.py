"""Metrics, measurements and statistics."""
