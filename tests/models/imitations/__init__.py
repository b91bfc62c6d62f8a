"""A loopback server that imitates four APIs, for every built-in model class.

Each API refuses what its provider's docs say that it refuses, and each reply is checked against its SDK's types.
"""

from collections import deque

from tests.models.imitations import chat, gemini, messages, responses
from tests.models.imitations.shapes import Refuse, Say
from tests.models.wire import Answer, Wire, plain

APIS = {"/chat/completions": chat, "/responses": responses, "/v1/messages": messages, "/v1beta/models/": gemini}


class Imitation(Wire):
    """Gives the replies of `says` in order, and the last one from then on.

    A reply is a `Say`, the name of a failure, exact bytes, or a function of the `Seen` that returns one of those.
    """

    def __init__(self):
        super().__init__()
        self.root = self.url.removesuffix("/v1")
        self.seen = []
        """The requests that were accepted."""
        self.refusals = []
        self.says(Say("Hello."))

    def says(self, *replies):
        self._replies = deque(replies)

    def answer(self, request):
        api = next(api for path, api in APIS.items() if path in request.path)
        with self._lock:
            self.requests.append(request)
            try:
                self.seen.append(seen := api.read(request))
                seen.api = api
            except Refuse as refusal:
                self.refusals.append(str(refusal))
                return plain(api.error(400, str(refusal)), 400)
            reply = self._replies.popleft() if len(self._replies) > 1 else self._replies[0]
        reply = reply(seen) if callable(reply) else reply
        if isinstance(reply, str):
            return api.fail(reply, seen)
        return reply if isinstance(reply, Answer) else api.render(reply, seen)
