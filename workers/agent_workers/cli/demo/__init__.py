"""`agent-workers demo`: one run across two workers, with nothing to set up."""
