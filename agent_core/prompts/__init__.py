"""The text that is sent to a model. These functions read the agent and never write to it."""
