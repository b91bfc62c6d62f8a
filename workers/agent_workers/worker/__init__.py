"""What runs inside a Celery worker. A task's way through it is `tasks`, `process`, `step`."""
