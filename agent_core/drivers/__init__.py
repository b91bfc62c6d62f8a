"""Two ways to turn the machine in one process. The third, on Celery, is `agent_workers`."""
