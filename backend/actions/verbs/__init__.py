"""A planner for each action."""
