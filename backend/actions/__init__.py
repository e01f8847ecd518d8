"""An intent becomes a plan that a person can read, and then a verified outcome."""
