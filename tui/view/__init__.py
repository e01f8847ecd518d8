"""What the screen says, as pure functions from a snapshot to rows of styled text."""
