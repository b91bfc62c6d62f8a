"""The web pages, on which an operator follows, answers, cancels and retries runs. Flower shows only Celery's tasks.

Pages are whole HTML documents that work without scripts. `assets/live.js` keeps one fresh by fetching it again.
"""
