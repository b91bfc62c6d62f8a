"""`Client` and its handles. A client works through a backend: the ledger and Redis directly, or the gateway."""
