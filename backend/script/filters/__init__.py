"""What the programs that pick a line or a column of a table would print. Each raises ValueError where it is unsure."""
