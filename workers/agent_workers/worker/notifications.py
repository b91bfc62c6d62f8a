"""Sending a notification, which tells someone that a run has ended or paused."""

from __future__ import annotations

import json
import logging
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
"""Seconds before each retry: a little under a day in all."""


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
    except Exception as problem:
        error = str(problem) if isinstance(problem, TryLater) else describe(problem)
        retry_in = _DELAYS[step.failures] if step.failures < len(_DELAYS) else None
    if error is not None and retry_in is None:
        log.warning("Gave up the %s of run %s: %s", step.name, step.run_id, error)
    return retry_on_outage(notifications.finish, ledger, step, error, retry_in, outbox)
