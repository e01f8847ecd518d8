"""Reads Python source with `ast`, and never runs it. These modules are imported only by a child process.

Before Python 3.11.8, `ast` can fail while another thread parses, as Textual does for keys.
"""
