"""Job logs: bytes to lines, lines to findings and progress."""
