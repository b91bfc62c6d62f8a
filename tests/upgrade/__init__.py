"""Release 0.1.0 before, beside and after today's code, in real processes. Run it with `make upgrade-check`.

To add a case, give `app/agents.py` a tool or `app/caller.py` a method if it needs one. Then write it in:

- `test_handover.py`, if one release stores something and the other finishes it;
- `test_side_by_side.py`, if both releases work on it at once;
- `test_rollout.py`, if it starts and stops workers itself;
- `test_formats.py`, if it stores something that 0.1.0 can't read.
"""
