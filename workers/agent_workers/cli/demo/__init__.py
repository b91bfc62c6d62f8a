"""`agent-workers demo`: a run outlives the worker that is killed in the middle of it."""
