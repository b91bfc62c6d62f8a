"""Performs effects, with one module for each. `effect.py` is the entry point."""
