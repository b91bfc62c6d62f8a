"""A user's Celery app, which knows nothing of us. It has no result backend, and its own queue."""

from __future__ import annotations

import os
from datetime import date

from celery import Celery, shared_task
from pydantic import BaseModel

app = Celery("shop", broker=os.environ.get("AGENT_WORKERS_REDIS_URL"))
app.conf.task_default_queue = "shop"
app.conf.task_routes = {"*.linger": {"queue": "unserved"}}


class Parcel(BaseModel):
    grams: int


@shared_task(bind=True)
def ship(self, day: date, express: bool = False) -> dict:
    """Book a shipment.

    Args:
        day: When it leaves.
    """
    if not self.request.retries:
        raise self.retry(countdown=0)
    return {"year": day.year, "retries": self.request.retries}


@app.task(shared=False, pydantic=True, autoretry_for=(ConnectionError,))
def weigh(parcel: Parcel) -> str | None:
    return "g" * parcel.grams or None


@app.task(shared=False)
def jam():
    raise RuntimeError("The belt is stuck.")


@app.task(shared=False)
def linger():
    pass
