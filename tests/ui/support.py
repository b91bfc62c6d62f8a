"""A gateway on a thread, a Chromium that can reach nothing else, and pages as plain words."""

import shutil
import socket
import threading
from contextlib import contextmanager

import uvicorn
from markupsafe import Markup
from playwright.sync_api import sync_playwright

from tests.support.services import NotInstalled
from tests.support.waiting import wait_until

WIDTHS = {"desktop": 1280, "phone": 375}

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def serving(app):
    """Gives its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started, what="the server to start")
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def chromium():
    if (program := shutil.which("chromium")) is None:
        raise NotInstalled("chromium isn't on PATH. Install Debian's package of that name.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_OFFLINE) as browser:
        yield browser


def words(response):
    return Markup(response.text).striptags()


def wait_for_words(http, run, wanted):
    def shown():
        return wanted in (found := words(http.get(f"/ui/runs/{run.run_id}"))) and found

    return wait_until(shown, what=f"the page to say {wanted!r}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
