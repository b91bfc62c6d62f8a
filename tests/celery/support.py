"""What the tests of Celery, Flower and webhooks share."""

import sys
from contextlib import contextmanager

from celery import Celery

from tests.docs.page import ROOT, Page

SUBMIT = "agent_workers.submit"
CELERY = (sys.executable, "-m", "celery")
WORKER = ("worker", "--loglevel=INFO", "--without-mingle", "--without-gossip")
PATIENCE = 60


@contextmanager
def producer_on(url, **conf):
    with Celery(broker=url, backend=conf.get("result_backend", url), set_as_current=False) as app:
        app.conf.update(conf)
        try:
            yield app
        finally:  # or a result that is collected later would wait for a Redis that is gone
            app.backend.remove_pending_result = lambda result: result


def ask(app, agent, **arguments):
    return app.signature(SUBMIT, kwargs={"agent": agent, **arguments}, queue="agents")


def save_files_of(page, folder):
    files = Page(ROOT / "docs" / page).files
    for name, code in files.items():
        (folder / name).write_text(code)
    return files
