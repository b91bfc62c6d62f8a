"""Read-only answers for operators, shared by the command line, the pages and the metrics."""
