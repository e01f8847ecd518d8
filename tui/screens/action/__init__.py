"""The dialog in which an action is planned and confirmed."""
