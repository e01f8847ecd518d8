"""Leaving the screen for a shell, a pager or an editor, and coming back."""
