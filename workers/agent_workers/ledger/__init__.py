"""The SQL record of every run: one function for each transition.

Locks are taken in one order: a token's user, the session, the top-level run, then steps.
"""
