"""Colours, glyphs and the stylesheet."""
