"""Refusals, in their providers' words, and the cure that each gets."""

from dataclasses import replace

import pytest

from agent_core import Agent, AzureOpenAI, ModelProviderError, OpenAIChat, OpenAILike, OpenAIResponses
from agent_core.testing import ScriptedModel
from tests.models.wire import ask, completion, plain

ASKED = {"tools": [{"type": "function", "function": {"name": "f"}}], "response_format": {"type": "json_object"}}
SOL, LOCAL, AZURE = OpenAIChat("gpt-6.2-sol"), OpenAILike("gemma"), AzureOpenAI("prod")
NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for gpt-6.2-sol in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def refusal(wire, model, words, status=400):
    wire.script(plain({"error": {"message": words, "type": "invalid_request_error"}}, status))
    with pytest.raises(ModelProviderError) as caught:
        ask(replace(model, base_url=wire.url, api_key="k"), streamed=True, tool_choice="required", **ASKED)
    assert (caught.value.status_code, str(caught.value)) == (status, caught.value.message)
    return caught.value.message


@pytest.mark.parametrize(
    ("model", "words", "cure"),
    [
        (SOL, NO_TOOLS, 'Use OpenAIResponses(id="gpt-6.2-sol") instead of OpenAIChat.'),
        (SOL, "This model is only supported in v1/responses and not in v1/chat/completions.", "Use OpenAIResponses("),
        (SOL, "Tools are not supported with this model.", "Use OpenAIResponses("),
        (AZURE, NO_TOOLS, 'OpenAIResponses(id="prod", base_url="https://NAME.openai.azure.com/openai/v1"'),
        (AZURE, "The chatCompletion operation does not work with the specified model.", "Use OpenAIResponses("),
        (AZURE, "Model o1 is enabled only for api versions 2024-12-01-preview and later", "Leave out api_version"),
        (AZURE, "The API deployment for this resource does not exist.", "azure_deployment"),
        (LOCAL, "library/gemma:latest does not support tools", "Choose a model that takes tools"),
        (LOCAL, "The compiled grammar is too large, which would cause performance issues.", "use_json_mode=True"),
        (LOCAL, "model 'gemma' not found", "in AGENT_CORE_MODEL if the agent names none."),
        (OpenAIChat("gpt-4o"), "The model `gpt-4o` has been deprecated.", 'OpenAIResponses(id="gpt-6.2-sol")'),
        (
            replace(LOCAL, max_tokens=5),
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead",
            "Give OpenAILike max_completion_tokens instead of max_tokens.",
        ),
        (
            replace(AZURE, max_tokens=5),
            "Unrecognized request argument supplied: max_completion_tokens",
            'request_params={"max_tokens": ...} instead of max_tokens.',
        ),
        (
            replace(SOL, temperature=0, stop="."),
            "Unsupported value: 'temperature' does not support 0 with this model.",
            "OpenAIChat's temperature. Give it a value that this model takes, or leave it out.",
        ),
        (replace(SOL, temperature=0, stop="."), "Unsupported parameter: 'stop'.", "OpenAIChat's stop. Leave it out."),
        (OpenAIResponses(reasoning_effort="low"), "Unsupported parameter: 'reasoning.effort'.", "s reasoning_effort."),
        (OpenAIChat(store=True), "Unknown parameter: 'store'.", "Take store out of OpenAIChat's request_params."),
        (LOCAL, "Unknown parameter: 'stream_options'.", 'request_params={"stream_options": None}'),
        (LOCAL, "This response_format type is unavailable now", "use_json_mode=True"),
        (OpenAIResponses(), "'text.format' of type 'json_schema' is not supported with this model.", "use_json_mode"),
        (LOCAL, "Thinking mode does not support this tool_choice", "the agent's tool_choice"),
        (SOL, "Unsupported value: 'messages[0].role' does not support 'system' with this model.", "role_map="),
    ],
)
def test_a_refusal_keeps_the_providers_words_and_ends_with_the_cure(wire, model, words, cure):
    message = refusal(wire, model, words)
    assert message.startswith(words)
    assert cure in message.removeprefix(words)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("Unsupported parameter: 'temperature'.", 400),  # it wasn't sent
        ("This user is not allowed to stop here.", 400),
        ("Unsupported image in 'messages'.", 400),
        ("The model was not found in the cache, try again.", 503),
    ],
)
def test_no_cure_is_guessed(wire, words, status):
    assert refusal(wire, replace(SOL, user="ada", stop="."), words, status) == words


def test_what_a_model_says_when_it_declines_is_left_alone(wire, model):
    wire.script(completion(refusal="That model does not exist"))
    with pytest.raises(ModelProviderError, match=r"^That model does not exist$"):
        ask(model)


def test_a_refusal_that_has_a_cure_moves_to_the_fallback(wire):
    wire.script(plain({"error": {"message": 'Invalid JSON payload received. Unknown name "seed".'}}, 400))
    agent = Agent(model=OpenAILike("m", base_url=wire.url, seed=1), fallback_models=[ScriptedModel("Spare")])
    assert agent.run("Hi").content == "Spare"
