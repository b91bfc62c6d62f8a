"""Sending a notification, which tells someone that a run has ended or paused."""

from __future__ import annotations

import json
import logging
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agent_core.values.failure import describe
from agent_workers.ledger import notifications
from agent_workers.ledger.claims import Claim
from agent_workers.ledger.database import Ledger
from agent_workers.ledger.rows import Outbox, Run, StepStatus
from agent_workers.worker.outages import RetryOnOutage

log = logging.getLogger(__name__)

_DELAYS = (1, 2, 5, 15, 60, 300, 1800, 3600, 3600, 7200, 21600, 43200)
"""Seconds before each retry: about a day in all."""
_LONGEST_ASKED_DELAY = 43200
"""The most that a receiver can put off the next try. A mistaken `Retry-After` could otherwise keep it for years."""
_JITTER = 0.2


@dataclass(kw_only=True)
class Notification:
    run: Run
    to: Any
    """The recipient, as the submit recorded it: a webhook's URL, or the Celery tasks that wait for a reply."""
    about: dict[str, Any]
    """The `status` and `error` with which the run ended or paused, and the `entry` and `time` of that commit."""


class GiveUp(Exception):
    """The notification failed, and retrying it would be pointless."""


class TryLater(Exception):
    """The notification failed for a reason that may pass. The message gives the reason."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The seconds that the receiver asked us to wait."""


Notifier = Callable[[Notification], None]
"""Sends one kind of notification. Any exception but `GiveUp` leads to a retry."""


def send_notification(
    notifiers: Mapping[str, Notifier], ledger: Ledger, retry_on_outage: RetryOnOutage, claim: Claim, outbox: Outbox
) -> StepStatus:
    """Calls the step's notifier, and records in the ledger whether it succeeded, failed or will be retried."""
    step, error, retry_in = claim.step, None, None
    try:
        notifiers[step.name](Notification(run=claim.run, **json.loads(step.payload or "{}")))
    except GiveUp as problem:
        error = str(problem)
    except TryLater as problem:
        error, retry_in = str(problem), _backoff(step.failures, problem.retry_after)
    except Exception as problem:
        error, retry_in = describe(problem), _backoff(step.failures)
    if error is not None and retry_in is None:
        log.warning("Gave up the %s of run %s: %s", step.name, step.run_id, error)
    return retry_on_outage(notifications.finish, ledger, step, error, retry_in, outbox)


def _backoff(failures: int, asked_for: float | None = None) -> float | None:
    """The seconds until the next try, or None if no try is left.

    The jitter spreads out notifications that failed together. It only adds time, so no try comes sooner than asked.
    """
    if failures >= len(_DELAYS):
        return None
    return max(_DELAYS[failures], min(asked_for or 0, _LONGEST_ASKED_DELAY)) * random.uniform(1, 1 + _JITTER)
