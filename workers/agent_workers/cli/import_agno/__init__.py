"""`agent-workers import-agno`: copies the sessions and memories that Agno 1.7 stored."""
