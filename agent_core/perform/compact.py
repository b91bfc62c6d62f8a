"""CallModel with `compacts`: makes a cut. It asks a model only if turns have to be summarised."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

from agent_core.errors import ContextLengthError
from agent_core.models.base import ModelRequest, Reply
from agent_core.models.catalogue import window_of
from agent_core.perform.call_model import ModelCall
from agent_core.perform.toolbox import Toolbox
from agent_core.prompts import compaction as prompts
from agent_core.run import cuts
from agent_core.run.conversation import measure
from agent_core.values.limits import size_of
from agent_core.values.messages import Message
from agent_core.values.outcomes import Compacted, ModelFailed
from agent_core.values.records import Cut, Spent
from agent_core.values.shape import clean

_RECORD_SHARE = 0.6
"""How much of the summarising model's window the record fills. The rest is for the prompt and the reply."""
_SHORTEST_RECORD, _LONGEST_RECORD = 400, 2_000_000
_BYTES_FOR_A_WORD = 10


class CutCall(ModelCall):
    def _build_request(self) -> ModelRequest | None:
        self._room = room = self._room_for(Toolbox.of(self.scope))
        self._messages, self._plan = room.conversation.messages(), room.plan() or cuts.Plan()
        self._summarised: list[int] = []
        if not self._plan.to_summarise:
            return None
        most = self._record_size()
        self._summary_size = min(room.space.for_a_summary, most // 3)
        self._earlier = prompts.summary_in(room.conversation.summary) if room.conversation.summary else ""
        self._record = self._oldest_turns(most - min(size_of(self._earlier), most // 3))
        asked = [message.text for message in cuts.pinned(room.conversation) if message.keep_in_history]
        request, earlier = prompts.clipped("\n".join(asked), most // 8), prompts.clipped(self._earlier, most // 3)
        words = self._summary_size // _BYTES_FOR_A_WORD
        return ModelRequest(messages=prompts.summarise(request, earlier, self._record, words))

    def _record_size(self) -> int:
        """The bytes that the summarising model can take. If that is unknown, as many as the one that answers."""
        room = self._room
        tokens = room.most_tokens if self.model is room.model else window_of(self.model) or room.most_tokens
        tokens = min(tokens, (room.learnt and room.learnt.summary_ceiling) or _LONGEST_RECORD)
        size = _RECORD_SHARE * tokens / room.scale.per_byte
        return int(min(max(size, _SHORTEST_RECORD), _LONGEST_RECORD))

    def _oldest_turns(self, most: int) -> str:
        """The record of as many turns as fit. The others are left to the next cut."""
        lines: list[str] = []
        left = most
        for turn in self._plan.to_summarise:
            text = prompts.clipped("\n".join(prompts.as_record(self._messages[at]) for at in turn), most)
            if (left := left - size_of(text) - 1) < 0 and lines:
                break
            lines.append(text)
            self._summarised += turn
        return "\n".join(lines)

    def _without_request(self) -> Compacted:
        return self._outcome(None, None)

    def _read(self, reply: Reply, spent: Spent) -> Compacted:
        # A model may reply with no text, as when it takes the record for its own task. An excerpt then has to do.
        text = clean(reply.content.strip()) or f"{self._earlier}\n{self._record}".strip()
        has_results = any(self._messages[at].role == "tool" for at in self._summarised)
        reader = self._room.reader if has_results or self.scope.state.hides_results else None
        return self._outcome(prompts.summary_message(prompts.clipped(text, self._summary_size), reader), spent)

    def _outcome(self, summary: Message | None, spent: Spent | None) -> Compacted:
        room, before, gone = self._room, self._room.conversation, set(self._summarised)
        if not (summary or self._plan.replaced):  # a deploy has changed the options since the cut was found to be due
            return Compacted(effect=self.effect.id)
        if summary:
            gone.update(at for at, message in enumerate(self._messages) if message is before.summary)
        cut = Cut(
            replaced={at: text for at, text in self._plan.replaced.items() if at not in gone},
            shortened=self._plan.shortened,
            summarised=sorted(gone),
            summary=summary,
            tokens_before=room.scale.tokens(room.size),
        )
        after = before.copy()
        after.add(cut)
        cut.tokens_after = room.scale.tokens(after.size_for(room.model.id))
        rest = replace(room, conversation=after).plan() if summary else None
        return Compacted(
            effect=self.effect.id,
            cut=cut,
            spent=spent,
            hides_results=any(self._messages[at].role == "tool" for at in chain(cut.replaced, gone)),
            unfinished=bool(rest and rest.to_summarise),
        )

    def _explain(self, error: Exception, request: ModelRequest, failed: ModelFailed) -> None:
        """If the summarising model refused the record as too long, it gets one half as long."""
        if isinstance(error, ContextLengthError) and size_of(self._record) > _SHORTEST_RECORD:
            size = sum(map(measure, request.messages))
            failed.ceiling = max(int(size * self._room.scale.per_byte / 2), 1)
