"""`agent-workers batch`: many runs from one file."""
