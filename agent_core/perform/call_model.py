"""CallModel: one model request, to answer, parse, remember or summarise."""

from __future__ import annotations

import logging
import time
from typing import Any

from pydantic import BaseModel

from agent_core.definition.models import needs_price
from agent_core.errors import ContextLengthError, ModelProviderError, StructuredOutputError
from agent_core.models.base import ModelRequest, Reply, is_built_in
from agent_core.models.catalogue import cost_of, has_price
from agent_core.models.failures import may_refuse_images
from agent_core.models.hosted import HostedModel
from agent_core.models.roles import in_strict_order, may_refuse_order
from agent_core.models.schema import response_format
from agent_core.observability import debug, monitoring
from agent_core.perform import remember
from agent_core.perform.attachments import has_optional_media, without_media
from agent_core.perform.current_call import calling
from agent_core.perform.live_text import LiveText
from agent_core.perform.read_calls import read_calls, wire_form
from agent_core.perform.room import Room
from agent_core.perform.scope import Scope
from agent_core.perform.toolbox import Toolbox
from agent_core.prompts.final_answer import extract, without_thinking
from agent_core.prompts.output import parser_prompt
from agent_core.run.budget import dollars_left
from agent_core.run.calls import at_limit
from agent_core.run.conversation import Conversation
from agent_core.run.phases import model_for, shows_text, uses_parser
from agent_core.support.concurrency import guarded
from agent_core.values.effects import CallModel
from agent_core.values.failure import Failure
from agent_core.values.messages import Message
from agent_core.values.outcomes import Compacted, ModelFailed, ModelReplied, Outcome, Overflowed
from agent_core.values.records import Spent, Structured
from agent_core.values.shape import clean

log = logging.getLogger(__name__)

_LONG_RUN = 8
"""The replies after which a run keeps its last request's JSON. Before that, encoding it again costs next to nothing."""


class ModelCall:
    """One model request. The constructor may block on a store, but `make` never blocks the event loop."""

    def __init__(self, effect: CallModel, scope: Scope) -> None:
        self.effect, self.scope, self.agent = effect, scope, scope.agent
        self.model = model_for(scope.agent, scope.state, effect)
        if dollars_left(scope.agent, scope.state) is not None and not has_price(self.model):
            raise needs_price(self.model.id)  # the run was accepted before any worker had this model
        self._live = LiveText(scope)
        self.request = self._build_request()
        """None if there turns out to be nothing to send."""

    async def make(self) -> Outcome:
        if self.request is None:
            return self._without_request()
        spec = self.scope.state.spec
        self.request.attempt, self.request.tenant, self.request.user_id = self.effect.attempt, spec.tenant, spec.user_id
        if self.effect.failures and self.effect.attempt == 1:  # or a retired model or a refused key might go unnoticed
            log.warning("Run %s has moved to the fallback model %s.", spec.run_id, self.model.id)
        with monitoring.model_span(self.agent, self.scope.state, self.model) as record_outcome:
            record_outcome(outcome := await self._make(self.request))
        return outcome

    async def _make(self, request: ModelRequest) -> ModelReplied | ModelFailed | Compacted:
        debug.request(self.agent, request)
        started, spent = time.perf_counter(), None
        try:
            with calling(self.effect, self.scope):
                reply = await guarded(self.model.respond(request))
            seconds, cost = round(time.perf_counter() - started, 4), cost_of(self.model, reply.usage)
            spent = Spent(model=self.model.id, usage=reply.usage, time=seconds, cost=cost)
            return self._read(reply, spent)
        except Exception as error:
            if self.effect.purpose in ("remember", "summarise"):
                log.warning("Run %s failed to %s: %r", self.scope.state.spec.run_id, self.effect.purpose, error)
            failed = ModelFailed(effect=self.effect.id, failure=self._failure_of(error), spent=spent)
            if self.effect.purpose == "answer" and spent is None:
                self._explain(error, request, failed)
            return failed

    def _failure_of(self, error: Exception) -> Failure:
        failure = Failure.of(error)
        has_status = isinstance(error, ModelProviderError) and (error._status_was_given or error.status_code != 502)
        if has_status and not isinstance(self.model, HostedModel):
            failure.status_was_sent = True  # a model of the user's has named a status, so we take its word
        return failure

    def _build_request(self) -> ModelRequest | None:
        match self.effect.purpose:
            case "answer":
                self.toolbox = Toolbox.of(self.scope)
                if self.agent.compaction and self._room_for(self.toolbox).needs_a_cut():
                    return None
                request = self._answer_request()
            case "parse":
                request = self._parse_request()
            case "remember":
                self.memory_call = remember.MemoryCall(self.effect, self.scope)
                request = self.memory_call.request()
            case "summarise":
                request = remember.summary_request(self.scope)
        if self.scope.state.spec.stream and shows_text(self.agent, self.effect.purpose):
            request.on_text = self._live.send
        if self.scope.state.spec.stream and self.effect.purpose == "answer":
            request.on_reasoning = self._live.send_reasoning
        return request

    def _without_request(self) -> Outcome:
        return Overflowed(effect=self.effect.id)

    def _room_for(self, toolbox: Toolbox) -> Room:
        return Room.of(self.scope, toolbox.definitions, toolbox.reader)

    def _explain(self, error: Exception, request: ModelRequest, failed: ModelFailed) -> None:
        """Notes on `failed` how the request could be changed so that the provider takes it."""
        optional = {each.role for each in request.messages if has_optional_media(each, self.scope.state.spec)}
        if not isinstance(error, ContextLengthError):
            failed.blames_order = not self._is_strict and may_refuse_order(error, request.messages)
            failed.blames_media = bool(optional) and may_refuse_images(error)
        elif optional - {"tool"}:  # no cut can take media out of a member's task
            failed.blames_media = True
        elif self.agent.compaction:
            failed.ceiling = (room := self._room_for(self.toolbox)).ceiling_after_refusal()
            if failed.ceiling is None:
                failed.failure = self._failure_of(error._reworded(f"{room.why_too_long} The provider said: {error}"))

    @property
    def _is_strict(self) -> bool:
        return self.model.id in (self.scope.state.strict_about_order or ())

    def _answer_request(self) -> ModelRequest:
        conversation, spec = self.scope.conversation(), self.scope.state.spec
        messages = conversation.messages()
        if self.model.id in (self.scope.state.text_only or ()):
            messages = [without_media(each) if has_optional_media(each, spec) else each for each in messages]
        request = ModelRequest(
            messages=in_strict_order(messages, was_refused=self._is_strict), tools=self.toolbox.definitions
        )
        request.last_sent = conversation.last_sent if self._reuses_json(conversation) else None
        choice = self.agent.tool_choice
        if request.tools and at_limit(self.agent, self.scope.state):
            request.tool_choice = "none"
        elif request.tools and (self.scope.state.replies == 0 or choice in ("auto", "none")):
            request.tool_choice = choice  # only the first request may force a call, or the run would never end
        if not uses_parser(self.agent):
            request.response_format = self._response_format()
        return request

    def _reuses_json(self, conversation: Conversation) -> bool:
        if self.scope.state.cuts:
            return True
        # A user's subclass may change messages in place, and the JSON of media would take much memory.
        has_media = conversation.has_unmeasured_media or conversation.has_tool_images
        return self.scope.state.replies >= _LONG_RUN and is_built_in(self.model) and not has_media

    def _parse_request(self) -> ModelRequest:
        assert self.agent.response_model is not None
        system = Message(
            role="system", content=self.agent.parser_model_prompt or parser_prompt(self.agent.response_model)
        )
        answer = Message(role="user", content=without_thinking(self.scope.conversation().messages()[-1].text))
        return ModelRequest(messages=[system, answer], response_format=self._response_format())

    def _response_format(self) -> dict[str, Any] | None:
        if self.agent.response_model is None:
            return None
        if self.agent.use_json_mode:
            return {"type": "json_object"}
        # An answer that isn't parsed would reach the caller with its wrapper.
        return response_format(self.agent.response_model, may_wrap=self.agent.parse_response)

    def _read(self, reply: Reply, spent: Spent) -> ModelReplied | Compacted:
        purpose, wanted = self.effect.purpose, self.agent.response_model
        message = Message(role="assistant", content=reply.content, provider_data=reply.provider_data)
        outcome = ModelReplied(effect=self.effect.id, message=message, spent=spent)
        outcome.finish_reason = "length" if reply.cut else "tool_calls" if reply.tool_calls else "stop"
        # A model that was told not to think may still give a blank line as its reasoning.
        outcome.reasoning = clean(reply.reasoning.lstrip()) or None
        if purpose == "remember":
            outcome.memory_edits = self.memory_call.edits(reply)
        elif purpose == "summarise":
            outcome.summary = remember.summary(self._extract(reply, remember.Summary))
        elif purpose == "answer" and reply.tool_calls:
            outcome.calls = read_calls(reply, self.effect.id, self.toolbox, self.scope)
            message.content, message.tool_calls = message.content or None, [wire_form(call) for call in outcome.calls]
        # An answer that was cut off fails here even if a parser follows, since that would make up the rest.
        elif wanted and self.agent.parse_response and (purpose == "parse" or reply.cut or not uses_parser(self.agent)):
            outcome.structured = Structured(value=self._extract(reply, wanted), type_name=wanted.__name__)
        outcome.pieces = self._live.to_store
        debug.message(self.agent, message)
        return outcome

    def _extract(self, reply: Reply, wanted: type[BaseModel]) -> Any:
        try:
            if reply.cut:
                raise ValueError("it reached the length limit and was cut off")
            return extract(reply.content, wanted)
        except ValueError as error:
            raise StructuredOutputError(
                f"The reply doesn't fit {wanted.__name__}: {error}",
                model_name=type(self.model).__name__,
                model_id=self.model.id,
                content=clean(reply.content),
            ) from None
