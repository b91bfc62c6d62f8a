"""Performing effects: one module for each. `effect.py` is the way in."""
