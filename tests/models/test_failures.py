"""Each provider's own words for each kind of failure, and what they must come to."""

import time
from contextlib import closing
from email.utils import formatdate

import pytest

from agent_core import (
    Agent,
    AuthenticationError,
    ContentFilterError,
    ContextLengthError,
    ModelProviderError,
    OpenAILike,
    QuotaError,
)
from agent_core.errors import MCPServerError
from agent_core.models.failures import heed_headers, may_refuse_images, provider_error, retry_after
from agent_core.testing import ScriptedModel
from agent_core.values.failure import Failure
from tests.models.wire import ask, delta, plain, stream

GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details."
GROQ_TOO_LARGE = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000."


def says(who, status, message, code=None, /, **fields):
    return who, status, {"error": {"message": message, "code": code, **fields}}


def quota_ids(*ids):
    return [{"violations": [{"quotaId": each} for each in ids]}, {"retryDelay": "31s"}]


# fmt: off
TOO_LONG = [
    says("OpenAI", 400, "Your input exceeds the context window of this model.", "context_length_exceeded"),
    says("OpenAI", 400, "Input tokens exceed the configured limit of 272000 tokens."),
    says("Azure", 400, "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000."),
    says("Anthropic", 400, "prompt is too long: 213462 tokens > 200000 maximum", type="invalid_request_error"),
    says("Anthropic", 400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
    says("Gemini", 400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
    says("Groq", 400, "Please reduce the length of the messages or completion."),
    says("Mistral", 400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"),
    ("xAI", 400, {"error": "This model's maximum prompt length is 131072 but the request contains 537812 tokens."}),
    says("OpenRouter", 400, "Input length 9000 exceeds the maximum allowed input length of 8000 tokens."),
    says("Together", 422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."),
    says("Together", 403, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
    says("Fireworks", 400, "The prompt is too long: 140000, model maximum context length: 131071"),
    ("Cerebras", 400, {"message": "Current length is 9000 while limit is 8192"}),
    ("Bedrock", 400, {"message": "Input is too long for requested model."}),
    ("Bedrock", 400, {"message": "Too many input tokens. Max input tokens: 8192, request input token count: 9000"}),
    says("LiteLLM", 400, "litellm.ContextWindowExceededError: see above"),
    says("vLLM", 400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
    says("vLLM", 400, "'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens."),
    says("llama.cpp", 400, "Too much", type="exceed_context_size_error"),
    says("llama.cpp", 500, "Context size has been exceeded."),
    ("Ollama", 400, {"error": "prompt too long; exceeded max context length by 4 tokens"}),
    ("LM Studio", None, {"error": "The model is loaded with context length of only 4096 tokens, which is not enough."}),
    says("Moonshot", 400, "Your request exceeded model token limit: 262144"),
    says("Alibaba", 400, "Range of input length should be [1, 30720]"),
    says("Copilot", 400, "prompt token count of 70000 exceeds the limit of 64000"),
]
NO_CREDIT = [
    says("OpenAI", 429, GEMINI_QUOTA, "insufficient_quota"),
    says("OpenAI", 429, "No", "credit_balance_exhausted"),
    says("OpenAI", 429, "No", "project_spend_limit_exceeded"),
    says("OpenAI", None, "No", "organization_usage_limit_exceeded"),
    says("Anthropic", 400, "Your credit balance is too low to access the Anthropic API."),
    says("Anthropic", 400, "You have reached your specified workspace API usage limits."),
    says("Anthropic", 429, "No", type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
    says("Gemini", 429, "Your prepayment credits are depleted.", status="RESOURCE_EXHAUSTED"),
    says("Gemini", 429, "Your project has exceeded its monthly spending cap."),
    says("Gemini", 429, GEMINI_QUOTA, details=quota_ids("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
    says("DeepSeek", 402, "Insufficient Balance"),
    ("xAI", 429, {"error": "Your team has either used all available credits or reached its monthly spending limit."}),
    ("xAI", 403, {"error": "Your newly created team doesn't have any credits yet."}),
    says("Fireworks", 412, "Account a is suspended, possibly due to reaching the monthly spending limit."),
    says("LiteLLM", 400, "Budget has been exceeded! Current cost: 11, Max budget: 10", type="budget_exceeded"),
    says("OpenRouter", 429, "Provider returned error", metadata={"raw": '{"code": "insufficient_quota"}'}),
]
BAD_KEY = [
    says("Azure", 401, "Access denied due to invalid subscription key or wrong API endpoint."),
    says("Anthropic", None, "invalid x-api-key", type="authentication_error"),
    says("Gemini", 400, "Renew it.", details=[{"reason": "API_KEY_INVALID"}]),
    says("Gemini", 403, "Method doesn't allow unregistered callers."),
    ("xAI", 400, {"code": "Client specified an invalid argument", "error": "Incorrect API key provided: xa***."}),
    ("Fireworks", 403, {"error": "unauthorized"}),
    ("Bedrock", 403, {"message": "The security token included in the request is expired"}),
    says("LiteLLM", 400, "Authentication Error - Expired Key.", type="expired_key"),
]
FILTERED = [
    says("OpenAI", 400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy."),
    says("OpenAI", 400, "Your request was rejected as a result of our safety system."),
    says("OpenAI", None, "No", "misalignment_policy_violation"),
    says("Azure", 400, "No", innererror={"code": "ResponsibleAIPolicyViolation"}),
    says("Anthropic", 400, "Output blocked by content filtering policy"),
    says("DeepSeek", 400, "Content Exists Risk"),
    ("xAI", 403, {"error": "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"}),
    says("OpenRouter", 403, 'm requires moderation on OpenAI. Your input was flagged for "violence".'),
    says("LiteLLM", 400, "litellm.ContentPolicyViolationError: see above"),
    says("Alibaba", 400, "Input data may contain inappropriate content.", "data_inspection_failed"),
]
BUSY = [
    says("OpenAI", 429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29000.", "rate_limit_exceeded"),
    says("OpenAI", 503, "Busy", "server_is_overloaded"),
    says("Anthropic", 429, "This would exceed the rate limit. Reduce the prompt length or the maximum tokens."),
    says("Anthropic", 529, "Overloaded", type="overloaded_error"),
    says("Anthropic", None, "Overloaded", type="overloaded_error"),
    says("Gemini", 429, GEMINI_QUOTA + " limit: 10", details=quota_ids("GenerateRequestsPerMinutePerProjectPerModel")),
    says("Groq", 498, "Flex tier is full.", "capacity_exceeded"),
    says("Groq", 413, "Rate limit reached for model `m`.", "rate_limit_exceeded"),
    says("Mistral", 429, "Service tier capacity exceeded for this model."),
    ("Cerebras", 429, {"message": "Tokens per minute limit exceeded.", "code": "token_quota_exceeded"}),
    ("Bedrock", 400, {"message": "Too many tokens, please wait before trying again."}),
    says("LiteLLM", 400, "litellm.RateLimitError: the context window of this key's minute is full"),
    says("OpenRouter", 403, "Rate limit exceeded"),
    says("llama.cpp", 503, "Loading model", type="unavailable_error"),
]
THIS_MODEL = [
    says("OpenAI", 404, "The model `m` has been deprecated.", "model_not_found"),
    says("OpenAI", None, "Gone", "model_not_found", type="invalid_request_error"),
    says("OpenAI", 403, "Project `p` does not have access to model `m`"),
    says("OpenAI", 400, "The requested model 'm' does not exist."),
    says("OpenAI", 429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000."),
    says("OpenAI", 400, "Unsupported parameter: 'temperature'.", "unsupported_parameter"),
    says("OpenAI", 400, "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."),
    says("OpenAI", 400, "Invalid content type. image_url is only supported by certain models."),
    says("OpenAI", 400, "max_tokens is too large: 100000. This model supports at most 16384 completion tokens."),
    says("Azure", 404, "The API deployment for this resource does not exist.", "DeploymentNotFound"),
    says("Azure", 410, "Gone", "ModelDeprecated"),
    says("Azure", 400, "The chatCompletion operation does not work with the specified model.", "OperationNotSupported"),
    says("Anthropic", None, "model: m", type="not_found_error"),
    says("Gemini", 400, "User location is not supported for the API use."),
    says("Gemini", 400, "Function calling is not enabled for models/gemma-3-27b-it"),
    says("Gemini", 429, GEMINI_QUOTA + " Quota exceeded for metric: requests, limit: 0, model: m"),
    says("DeepSeek", 400, "Model Not Exist"),
    says("Groq", 400, "The model `m` has been decommissioned.", "model_decommissioned"),
    says("Groq", 400, "`tool calling` is not supported with this model"),
    says("Groq", 400, "`max_tokens` must be less than or equal to `512`, the maximum value for `max_tokens` is less "
                      "than the `context_window` for this model"),
    says("Groq", 413, GROQ_TOO_LARGE, "rate_limit_exceeded"),
    ("Mistral", 400, {"object": "error", "message": "Invalid model: m", "type": "invalid_model", "code": "1500"}),
    ("xAI", 400, {"error": "Model not found: m"}),
    says("OpenRouter", 400, "m is not a valid model ID"),
    says("OpenRouter", 404, "No endpoints found that support tool use."),
    says("Together", 400, "Unable to access non-serverless model m.", "model_not_available"),
    ("Bedrock", 400, {"message": "The provided model identifier is invalid."}),
    ("Bedrock", 400, {"message": "Invocation of model ID m with on-demand throughput isn't supported."}),
    says("LiteLLM", 400, "/chat/completions: Invalid model name passed in model=m."),
    says("LiteLLM", 400, "There are no healthy deployments for this model"),
    says("vLLM", 400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'),
    says("vLLM", 400, "m is not a multimodal model"),
    says("Ollama", 400, "m:latest does not support tools"),
    says("LM Studio", 400, "No models loaded. Please load a model in the developer page."),
    says("our gateway", 424, "The run failed.", "budget_exceeded"),
]
THE_REQUEST = [
    says("OpenAI", 400, "Invalid 'messages[1].content': string too long.", "string_above_max_length"),
    says("OpenAI", 400, "Invalid schema for function 'context_window': array schema missing items."),
    says("OpenAI", 400, "Invalid schema for function 'get_rate_limit': 'oneOf' is not permitted."),
    says("OpenAI", 400, "Unknown parameter: 'context_length'.", "unknown_parameter"),
    says("OpenAI", 400, "Invalid value: 'robot'. Supported values are: 'system' and 'user'.", "invalid_value"),
    says("OpenAI", 400, "You uploaded an unsupported image.", "invalid_image_format"),
    says("Anthropic", 413, "Request exceeds the maximum size", type="request_too_large"),
    says("Mistral", 400, "Expected last role User or Tool but got assistant"),
    ("Mistral", 422, {"detail": [{"msg": "Extra inputs are not permitted", "input": "Is my context window full?"}]}),
    says("vLLM", 400, "[{'msg': 'Field required', 'input': {'content': 'Why invalid API key? Rate limit exceeded.'}}]"),
    ("a proxy", 413, "<html>Request Entity Too Large</html>"),
]
# fmt: on


@pytest.mark.parametrize(
    ("rows", "kind", "retried", "moves_on"),
    [
        (TOO_LONG, ContextLengthError, False, False),
        (NO_CREDIT, QuotaError, False, True),
        (BAD_KEY, AuthenticationError, False, True),
        (FILTERED, ContentFilterError, False, False),
        (BUSY, ModelProviderError, True, True),
        (THIS_MODEL, ModelProviderError, False, True),
        (THE_REQUEST, ModelProviderError, False, False),
    ],
    ids=["too long", "no credit", "bad key", "filtered", "busy", "this model", "the request"],
)
def test_a_failure_gets_the_class_of_its_kind(rows, kind, retried, moves_on):
    def verdict(status, body):
        error = provider_error(body, status)
        return type(error), error.retryable, bool(Failure.of(error).lies_with_model)

    assert [row for row in rows if verdict(*row[1:]) != (kind, retried, moves_on)] == []


@pytest.mark.parametrize(
    ("fields", "seconds"),
    [
        ({"message": "Please try again in 7m12.5s. Need more tokens?"}, 432.5),
        ({"message": "Please try again in 20ms."}, 0.02),
        ({"message": "Please retry after 86400 seconds."}, 86400),
        ({"message": "Your quota will reset after 5h59m59s."}, 21599),
        ({"message": "Please wait 2 minutes before retrying."}, 120),
        ({"message": "Please retry in 3s.", "details": [{"retryDelay": "31.5s"}]}, 31.5),
        ({"message": "Try again in 3 months, or in a moment."}, None),
    ],
)
def test_a_wait_is_read_from_the_body(fields, seconds):
    assert provider_error({"error": fields}, 429).retry_after == seconds


def test_a_time_to_retry_becomes_a_wait_in_any_time_zone(monkeypatch):
    then = time.time() + 600
    reset = {"message": "Limit", "metadata": {"headers": {"X-RateLimit-Reset": str(int(then * 1000))}}}
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        dates = formatdate(then, usegmt=True), time.asctime(time.gmtime(then))
        waits = [retry_after({"retry-after": date}) for date in dates]
    time.tzset()
    assert [*waits, provider_error({"error": reset}, 429).retry_after] == pytest.approx([600] * 3, abs=30)


@pytest.mark.parametrize(
    ("status", "message", "advice", "retried"),
    [
        (503, "Down", "False", False),
        (400, "Odd", "true", True),
        (503, "Down", "perhaps", True),
        (402, "Top up", "true", False),
        (413, GROQ_TOO_LARGE, "true", False),
    ],
)
def test_a_servers_advice_overrules_its_status_in_every_process(status, message, advice, retried):
    heed_headers(error := provider_error(message, status), {"x-should-retry": advice})
    stored = Failure.model_validate_json(Failure.of(error).to_json())
    assert (error.retryable, stored.retryable, stored.exception().retryable) == (retried,) * 3
    assert set(stored.details) == {"status_code", "model_name", "model_id", "retry_after"}  # all that 0.1.0 takes


@pytest.mark.parametrize(
    "answer",
    [
        plain({"error": "The run failed."}, 502),
        stream({"error": "The run failed."}),
        stream(delta(content="He")),
        stream(delta(content="He"), then="drop"),
    ],
    ids=["a status", "an error event", "an early end", "a dropped socket"],
)
def test_a_no_to_retries_holds_however_the_response_fails(wire, answer):
    answer.headers["X-Should-Retry"] = "false"
    wire.script(answer)
    with pytest.raises(ModelProviderError) as raised:
        ask(OpenAILike(id="m", base_url=wire.url), streamed=True)
    assert (raised.value.status_code, raised.value.retryable) == (502, False)


def test_a_rate_limit_is_not_put_down_to_images():
    assert may_refuse_images(provider_error("Request Entity Too Large", 413))
    assert not may_refuse_images(provider_error(GROQ_TOO_LARGE, 413))


@pytest.mark.parametrize(("seconds", "fallbacks"), [(120, [ScriptedModel("Spare")]), (3600, None)])
def test_a_wait_up_to_the_bound_is_kept(seconds, fallbacks):
    agent = Agent(model=ScriptedModel(ModelProviderError("Later", 429, retry_after=seconds)), fallback_models=fallbacks)
    with closing(agent.run("Hi", retries=1, stream=True, stream_intermediate_steps=True)) as events:
        assert next(event for event in events if event.event == "RunRetrying").delay == seconds


@pytest.mark.parametrize(
    "words",
    [
        "This response_format type is unavailable now",
        "Argument not supported on this model: presencePenalty",
        "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens for claude-x",
        "Unrecognized request argument supplied: reasoning_effort",
        "property 'frequency_penalty' is unsupported",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "Failed to deserialize the JSON body: messages[0]: unknown variant `image_url`, expected `text`",
    ],
)
def test_what_one_model_does_not_take_lies_with_it(words):
    error = provider_error(words, 400)
    assert (type(error), error.retryable, Failure.of(error).lies_with_model) == (ModelProviderError, False, True)


def test_an_account_in_arrears_is_out_of_quota():
    assert type(provider_error({"error": {"message": "Access denied.", "code": "Arrearage"}}, 400)) is QuotaError


def test_an_mcp_servers_wait_reaches_another_process():
    stored = Failure.of(MCPServerError("Busy.", retryable=True, retry_after=7200)).to_json()
    error = Failure.model_validate_json(stored).exception()
    assert (type(error), error.retryable, error.retry_after) == (MCPServerError, True, 7200)
