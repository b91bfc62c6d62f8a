"""Redis: step messages, event streams and counters. Whatever it loses can be rebuilt from the ledger."""
