"""What a run reports to its operators: traces, counters and the debug log."""
