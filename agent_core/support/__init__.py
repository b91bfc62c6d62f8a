"""Plumbing that knows nothing of agents: threads, ids, files, terminal text and SQL engines."""
