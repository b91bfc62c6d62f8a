"""All the code that knows Celery, kombu or Flower. A message enters at `tasks.py`, which calls the `worker` package.

Only `internals.py`, `subclasses.py`, `requests.py` and `flower.py` use private parts of those libraries.
"""
