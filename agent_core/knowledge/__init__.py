"""Documents, the stores that search them by meaning, and the knowledge bases that fill those stores."""
