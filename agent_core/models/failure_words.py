"""The codes and words in which providers report each kind of failure, as patterns for text in lower case.

`tests/models/test_failures.py` has a provider's sentence for each, and the sentences that must not match.
"""

from __future__ import annotations

from agent_core.errors import (
    AuthenticationError,
    ContentFilterError,
    ContextLengthError,
    ModelProviderError,
    QuotaError,
)

CODES: dict[type[ModelProviderError], str] = {
    QuotaError: (
        r"insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active|error)|credit_balance_exhausted"
        r"|(spend|usage)_limit_(exceeded|reached)|exceeded_current_quota|arrearage"
        r"|perday"  # Gemini's daily quota. The wait that comes with it is only that to the next minute.
    ),
    AuthenticationError: r"(invalid|incorrect|wrong)_api_key|api_key_(invalid|expired)|expired_key",
    ContextLengthError: r"context_(length|size|window)|model_max_prompt_tokens",
    ContentFilterError: r"content_filter|content_policy|policy_?violation|(bio|cyber)_policy|prohibited_content",
}
"""Each kind of error, by the code, type or reason that comes with it. A code wins over the message."""

MESSAGES: dict[type[ModelProviderError], str] = {
    QuotaError: (
        r"insufficient[_ ](quota|balance|credits)|billing[_ ](hard[_ ]limit|not_active)|credit balance is too low"
        r"|key limit exceeded|credits are depleted|used all available credits|doesn't have any credits"
        r"|(reach|exceed)\w* (its|the|your) (monthly )?spend(ing)? (limit|cap)|specified (workspace )?api usage limit"
        r"|budget has been exceeded|exceededbudget"
    ),
    AuthenticationError: (
        r"(invalid|incorrect|valid|wrong)[_ ](x-)?api[_ -]key|api[_ ]key[_ ](not valid|invalid|expired|was reported as)"
        r"|security token included in the request is|unregistered callers|^unauthorized\W*$"
    ),
    ContextLengthError: (
        r"context (length|size|window|limit)|(exceed|than).{0,30}context_(length|size|window)\b(?!`)"
        r"|context_?(length|window)_?exceeded|(prompt|input) (is )?too long|maximum (model|prompt|input) length"
        r"|maximum allowed input length|input token count.*exceeds|input tokens exceed the configured limit"
        r"|too many input tokens|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens` must be"
        r"|current length is \d+ while limit is|exceeded model token limit|range of input length should be"
        r"|prompt token count of \d+ exceeds"
    ),
    ContentFilterError: (
        r"content_filter|content[_ ](management |filtering )?policy|policy_?violation|bio_policy|prohibited_content"
        r"|content exists risk|(input|prompt) was flagged|violates usage guidelines|violating our usage policy"
        r"|result of (our|the) safety system|inappropriate content|violated guardrail policy"
    ),
}
"""Each kind of error, by the words of its message. The first kind that matches wins."""

BUSY = (
    r"rate[_ -]?limit(ed|_?exceeded|_?reached|_?error| (is |was )?(exceeded|reached))|too[_ ]many[_ ]requests"
    r"|throttlingexception|too many tokens, please wait|tokens per min|overloaded|(capacity|queue)[_ ]exceeded"
)
"""A rate limit or an overload. Some come with a status that means otherwise, such as 400, 413 or Groq's 498."""

NEVER_PASSES = r"request too large|\blimit: 0\b"
"""A rate limit that is smaller than this one request."""

THIS_MODEL = "|".join(
    [
        # It is unknown, retired, not loaded, or not for this account.
        r"model_?(not_?(found|available|supported)|decommissioned|deprecated|retired|terms_required|access_denied)",
        r"(invalid|unknown|unavailable|unsupported|no such)[_ ]model\b|deploymentnotfound|operationnotsupported",
        r"\bmodel\b.{0,100}(not (found|exist|available|loaded)|no longer|deprecated|decommissioned|retired)",
        r"not a valid model|model identifier is invalid|supported api model names|no models loaded",
        r"failed to load model|no healthy deployments|(access to|to access) (the |this )?model",
        r"location is not supported",
        # It lacks something that the request uses, such as tools, images or a parameter.
        r"unsupported_(parameter|value)|unsupportedparams|(does not|doesn't) support",
        r"(not|only) supported (by|with|for|in|on)\b|isn't supported|enable-auto-tool-choice|not a multimodal model",
        r"(function calling|tool use|tool calling) is not (enabled|supported)",
        r"max_(completion_|output_)?tokens\W{0,2} (is too large|must be less than)",
        r"maximum allowed number of output tokens|valid range of max_tokens|invalid max_tokens value",
        r"response_format type is unavailable|unrecognized request argument|property '\w+' is unsupported",
        r"unknown variant `(image_url|input_audio|file)`",
    ]
)

GARBLED = r"tool_use_failed|json_validate_failed|output_parse_failed"
"""Groq blames the request when the model garbles its output. Asking again usually works."""

STATUSES = {
    429: r"rate_limit|resource_exhausted|too_many_requests|insufficient_quota",
    401: r"authentication|unauthenticated|invalid_api_key",
    403: r"permission_(error|denied)",
    404: r"not_found",
    400: r"invalid_|bad_?request|context_length|content_filter",
}
"""The status to assume for an error that arrives in a 200 response and has no numeric status of its own."""

QUOTES_THE_REQUEST = r"""['"]input\\?['"]: |input_value="""
"""Where pydantic, which many servers use, begins to quote what it refused."""

AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|seconds?|minutes?|hours?|[hms])(?![a-z])"
"""A number and its unit of time, such as "12.5s" or "2 minutes"."""

WAIT = rf"(?:try again in|retry (?:in|after)|please wait|reset after) ((?:{AMOUNT} ?)+)"
