"""All that knows Celery, kombu or Flower. A message goes from `tasks` to the `worker` package."""
