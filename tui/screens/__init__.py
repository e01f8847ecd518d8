"""The monitor's screens and dialogs."""
