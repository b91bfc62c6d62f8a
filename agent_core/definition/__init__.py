"""An agent's parameters as plain data: their declaration, their checks, and the copy that a run uses."""
