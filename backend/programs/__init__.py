"""The programs that a script starts: their command lines, the options that they take, and how they resume."""
