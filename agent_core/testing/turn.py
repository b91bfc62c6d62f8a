"""Where a request stands in its run. It is read off the run's state, so every worker finds the same."""

from __future__ import annotations

from itertools import count

from agent_core.definition.binding import leaders
from agent_core.definition.fields import Definition
from agent_core.definition.reasoner import REASONER
from agent_core.definition.team import TRANSFER, members
from agent_core.errors import ModelProviderError
from agent_core.models.base import Reply
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import update_user_memory
from agent_core.prompts.final_answer import extract
from agent_core.run.phases import model_for, uses_parser
from agent_core.run.retry import agents_retries
from agent_core.support.ids import derived_id
from agent_core.values.effects import CallModel, Purpose
from agent_core.values.reasoning import NextAction, ReasoningSteps
from agent_core.values.records import Reasoned, Spent


class Turn:
    """A run may hold several conversations with one model: to reason, answer, parse, remember and summarise."""

    def __init__(self, effect: CallModel, scope: Scope) -> None:
        self._effect, self._scope, self._agent = effect, scope, scope.agent
        self._model = model_for(scope.agent, scope.state, effect)
        self._leader, self._retries = leaders.get(scope.agent), agents_retries(scope.agent, scope.state)
        models = [scope.agent.model, *(scope.agent.fallback_models or ())]
        self.fallback = next((number for number, model in enumerate(models) if model is self._model), 0)
        """Which of the agent's fallbacks this model is, from 1, or 0. Their ids may all be the same."""
        spec = scope.state.spec
        self.run_id, self.purpose = spec.run_id, effect.purpose
        self.conversation = (spec.run_id, effect.purpose, effect.call_id, effect.compacts)
        self.is_reasoner = bool(spec.parent and spec.parent.is_reasoner)
        self.shares_with_leader = self._leader is not None and self._leader.model is self._model
        self.owner_id = (
            spec.parent.run_id if spec.parent and (self.is_reasoner or self.shares_with_leader) else spec.run_id
        )
        """The run whose stretch of the script this request uses."""
        self.is_aside = effect.purpose != "answer" or bool(effect.compacts)
        """Whether this is a conversation of one request, beside the one that answers."""

    def rounds_before(self) -> int:
        """The rounds of reasoning before this one."""
        return next(number for number in count() if derived_id(self.owner_id, REASONER, str(number)) == self.run_id)

    def reasoners_replies(self) -> int:
        """How many replies this model has given as the run's reasoner."""
        agent = self._agent
        model = agent.reasoning_agent.model if agent.reasoning_agent else agent.reasoning_model or agent.model
        if model is not self._model or not (agent.reasoning or agent.reasoning_model):
            return 0
        kinds = [type(record) for record in self._scope.transcript().records]
        return kinds[: kinds.index(Reasoned)].count(Spent) if Reasoned in kinds else 0

    def last_reply(self) -> tuple[int, bool] | None:
        """The place of the answering model's latest reply and whether it called tools, if that model is this one."""
        reply = self._scope.conversation().last_reply
        if reply and self._serves("answer") and "place" in (mark := reply.provider_data or {}):
            return mark["place"], bool(reply.tool_calls)
        return None

    def asides_before(self) -> list[Purpose]:
        """The conversations that the script holds between the answer's and this one."""
        later = self._after_the_answer()
        if self._effect.call_id or self.purpose not in later:
            return []
        return self.started_by_tools() + later[: later.index(self.purpose)]

    def started_by_tools(self) -> list[Purpose]:
        """The conversations with this model that one reply's calls have started, for the reply with the most."""
        if not (starters := self._starters(self._agent)):
            return []
        replies = (each for each in self._scope.conversation().messages() if not each.from_history)
        names = ([call["function"]["name"] for call in reply.tool_calls or ()] for reply in replies)
        return max(([starters[name] for name in each if name in starters] for each in names), key=len, default=[])

    def started_before(self, calls: list[str]) -> list[Purpose] | None:
        """If these calls of the leader's start this member, the conversations with this model that they start first."""
        assert self._leader is not None
        starters, spec = self._starters(self._leader), self._scope.state.spec
        session = (spec.parent and spec.parent.team_data) or {}
        for position, name in enumerate(calls):
            if derived_id(session["leader_session_id"], name.removeprefix(TRANSFER)) == spec.session_id:
                return [starters[each] for each in calls[:position] if each in starters]
        return None

    @property
    def is_last(self) -> bool:
        """Whether no other conversation of the run with this model follows this one."""
        later = self._after_the_answer()
        if self.shares_with_leader:
            return False
        if self.purpose == "answer" and not self.is_aside:
            return not later
        if self._effect.call_id or self._effect.compacts:
            return not later and not self._serves("answer")
        return later[-1:] == [self.purpose]

    @property
    def ends_at_next_answer(self) -> bool:
        """Whether the script alone shows where the run will end."""
        return not (self.is_reasoner or self._starters(self._agent) or self._retries_an_unfit_reply())

    def retries(self, error: BaseException, attempt: int) -> bool:
        """Whether the run makes its request again after this attempt has failed so."""
        attempts = (self._model.max_retries + 1) * (self._retries + 1)
        return isinstance(error, ModelProviderError) and error.retryable and attempt < attempts

    def asks_again(self, answer: Reply) -> bool:
        """Whether the run wants more after this answer: another attempt, or another round of reasoning."""
        wanted = self._agent.response_model
        if wanted is None or not (self.is_reasoner or self._retries_an_unfit_reply()):
            return False
        try:
            value = extract(answer.content, wanted)
        except ValueError:
            return self._retries_an_unfit_reply()
        if not (self.is_reasoner and self._leader):
            return False
        steps = ReasoningSteps.from_dict(value).reasoning_steps
        goes_on = bool(steps) and steps[-1].next_action is NextAction.CONTINUE
        return goes_on and self.rounds_before() + 1 < self._leader.reasoning_max_steps

    def _retries_an_unfit_reply(self) -> bool:
        agent = self._agent
        is_parsed = agent.response_model and agent.parse_response
        is_parsed = is_parsed and self.purpose == ("parse" if uses_parser(agent) else "answer")
        return bool(is_parsed) and self._effect.retries_used < self._retries

    def _after_the_answer(self) -> list[Purpose]:
        agent = self._agent
        enabled: dict[Purpose, bool] = {
            "parse": uses_parser(agent),
            "remember": agent.enable_user_memories,
            "summarise": agent.enable_session_summaries,
        }
        return [purpose for purpose, is_on in enabled.items() if is_on and self._serves(purpose)]

    def _starters(self, agent: Definition) -> dict[str, Purpose]:
        """The agent's tools that start a conversation with this model."""
        starters: dict[str, Purpose] = {
            TRANSFER + slug: "answer" for slug, member in members(agent).items() if member.model is self._model
        }
        if agent.enable_agentic_memory and ((agent.memory and agent.memory.model) or agent.model) is self._model:
            starters[update_user_memory.__name__] = "remember"
        return starters

    def _serves(self, purpose: Purpose) -> bool:
        return model_for(self._agent, self._scope.state, CallModel(purpose=purpose)) is self._model
