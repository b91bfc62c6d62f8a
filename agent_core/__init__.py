"""Agents, tools, models and their stores. Nothing here needs Celery."""
