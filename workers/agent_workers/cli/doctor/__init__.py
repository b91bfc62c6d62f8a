"""`agent-workers doctor`: checks a deployment, and says what to fix."""
