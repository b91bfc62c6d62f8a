"""A provider that has its agent read 300 pages of 20 KB, and notes what each request shares with the one before."""

import json
import os
import random

from tests.models.wire import Wire, call, completion, plain

PAGES, PAGE_BYTES, WINDOW = 300, 20_000, 128_000


def page(number: int) -> str:
    """Fetch a page."""
    return random.Random(number).randbytes(PAGE_BYTES // 2).hex()


class Reader(Wire):
    """Four bytes are a token. It calls `sample` at each request, and keeps what that gives in `samples`."""

    def __init__(self):
        super().__init__()
        self.sample, self.samples = None, []
        self.total_bytes = self.cached_bytes = self.refusals = 0
        self._last = ""

    def answer(self, request):
        text = json.dumps([request.body["tools"], *request.body["messages"]])
        if len(text) / 4 > WINDOW:
            self.refusals += 1
            return plain({"error": {"code": "context_length_exceeded", "message": "Too long."}}, 400)
        self.samples.append(self.sample())
        self.total_bytes += len(text)
        self.cached_bytes += len(os.path.commonprefix([self._last, text]))  # noqa: RUF071
        self._last = text
        usage, number = {"prompt_tokens": len(text) // 4, "completion_tokens": 9}, len(self.samples)
        if number > PAGES:
            return completion(usage=usage, content="Done")
        asked = call("page", json.dumps({"number": number}), id=f"call_{number}", type="function")
        return completion("tool_calls", usage, tool_calls=[asked])
