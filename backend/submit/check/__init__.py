"""The checklist that a script is held against before it is submitted."""
