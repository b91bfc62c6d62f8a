"""What runs inside a worker process. It imports no Celery.

A task enters at `Process.run_step`, which claims its step. `step.py` performs the step, and `commits.py` commits it.
"""
