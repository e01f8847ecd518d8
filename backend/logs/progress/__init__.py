"""Follows a run's main loop through its log."""

from svigil.backend.logs.progress.reader import ProgressReader

__all__ = ["ProgressReader"]
