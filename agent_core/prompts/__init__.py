"""The words that a model is sent. These functions read the agent and never write to it."""
