"""The machine: it decides what a run does next, and does none of it. Start at `machine.py`."""
