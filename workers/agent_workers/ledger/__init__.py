"""The SQL record of every run: one function for each transition.

Locks are taken in one order: the session, the top-level run, then steps.
"""
