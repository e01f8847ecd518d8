"""Groups the tasks that need the user into the lines of "Needs you"."""
