"""Reads the metrics as Prometheus would."""

from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from agent_workers import Settings
from agent_workers.client.direct import DirectBackend
from agent_workers.inspection.metrics import exposition


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def __call__(self, metric, /, **labels):
        """The sum of the series that have these labels. None if there is none."""
        name = f"agent_workers_{metric}"
        found = [each.value for each in self.samples if each.name == name and labels.items() <= each.labels.items()]
        return sum(found) if found else None


def scrape(**urls):
    """Scrapes through new connections, like a gateway that has only just started."""
    with closing(DirectBackend(Settings(_env_file=None, **urls))) as backend:
        return Scrape(exposition(backend.ledger, backend.broker).decode())
