"""Stopping a long command cleanly."""

from __future__ import annotations

import signal


def stop_as_on_ctrl_c() -> None:
    """Makes SIGTERM, and the closing of the terminal, unwind the stack too. `nohup` is respected."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
