"""All the code that knows Celery, kombu or Flower. A message enters at `tasks.py`, which calls the `worker` package.

Only `internals.py`, `subclasses.py`, `requests.py`, `flower.py` and `flower_links.py` use private parts of those
libraries.
"""
