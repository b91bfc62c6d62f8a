"""`agent-workers dev` and `demo`, which start the whole stack on this machine."""
