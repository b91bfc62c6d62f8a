"""Events on their way from workers to callers: one Redis Stream for each top-level run."""
