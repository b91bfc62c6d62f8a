"""`agent-workers dev`: the whole stack on this machine."""
