"""What callers use. A `Client` speaks to a backend: the ledger and Redis directly, or the gateway."""
