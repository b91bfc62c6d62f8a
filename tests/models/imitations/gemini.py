"""Google's Gemini API. Gemini 3 refuses a call of the current turn that comes back without a signature."""

import base64
import json
import re

from google.genai import types

from tests.models.imitations import shapes
from tests.models.imitations.shapes import Refuse, Seen, checked, failure, pieces, sign
from tests.models.wire import plain, stream

USAGE = {
    "promptTokenCount": shapes.INPUT,
    "cachedContentTokenCount": shapes.CACHED,
    "candidatesTokenCount": shapes.OUTPUT - shapes.THOUGHT,
    "thoughtsTokenCount": shapes.THOUGHT,
    "totalTokenCount": shapes.INPUT + shapes.OUTPUT,
}
STATUSES = {400: "INVALID_ARGUMENT", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
FAILURES = {
    "busy": (429, "Resource has been exhausted (e.g. check quota)."),
    "down": (503, "The model is overloaded. Please try again later."),
    "key": (400, "API key not valid. Please pass a valid API key."),
    "credit": (429, "Your prepayment credits are depleted."),
    "long": (400, "The input token count (4521) exceeds the maximum number of tokens allowed (4000)."),
}


def read(request):
    body, (model, method) = request.body, re.search(r"/models/(.*):(\w+)", request.path).groups()
    system = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
    seen, unanswered, last_role = Seen(model, method == "streamGenerateContent", system), [], None
    for content in body["contents"]:
        parts = checked(types.Content, content)["parts"]
        calls, results = ([part[key] for part in parts if key in part] for key in ("functionCall", "functionResponse"))
        if [(each["id"], each["name"]) for each in results] != unanswered or not parts:
            raise Refuse("Please ensure that the number of function response parts is equal to that of call parts.")
        if calls and last_role != "user":
            raise Refuse("Please ensure that function call turn comes immediately after a user turn.")
        if calls and "thoughtSignature" not in next(part for part in parts if "functionCall" in part):
            raise Refuse("Function call is missing a thought_signature in functionCall parts.")
        read_parts(parts, seen)
        seen.calls += [(each["name"], each.get("args", {})) for each in calls]
        seen.results += [each["response"]["output"] for each in results]
        unanswered, last_role = [(each["id"], each["name"]) for each in calls], content["role"]
    if last_role != "user":
        raise Refuse("Please ensure that single turn requests end with a user role or the role field is empty.")
    config, choice = body.get("generationConfig", {}), body.get("toolConfig", {}).get("functionCallingConfig", {})
    seen.tools = [each["name"] for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    seen.forced, seen.schema = choice.get("allowedFunctionNames", [None])[0], config.get("responseJsonSchema")
    if seen.tools and "responseMimeType" in config and "gemini-2" in model:
        raise Refuse("Function calling with a response mime type: 'application/json' is unsupported")
    if choice.get("mode") == "ANY" and "responseMimeType" in config:
        raise Refuse("Forced function calling (ANY mode) with a response mime type: 'application/json' is unsupported")
    if choice and not seen.tools:
        raise Refuse("Function calling config is set without function_declarations.")
    if seen.tools and len(body["tools"]) > 1 and not body.get("toolConfig", {}).get("includeServerSideToolInvocations"):
        raise Refuse("Please enable tool_config.include_server_side_tool_invocations to use Built-in tools.")
    return seen


def read_parts(parts, seen):
    thinking = "".join(part["text"] for part in parts if part.get("thought"))
    for part in parts:
        if (signature := part.get("thoughtSignature")) == sign(seen.model, thinking):
            seen.thinking += [thinking] if thinking else []
        elif signature not in (None, "skip_thought_signature_validator"):
            raise Refuse("Corrupted thought signature.")
        typed = types.Part.model_validate_json(json.dumps(part))
        if typed.text and not typed.thought:
            seen.said.append(typed.text)
        if typed.inline_data:
            seen.media.append((typed.inline_data.mime_type, typed.inline_data.data))
        if typed.file_data:
            seen.media.append(("url", typed.file_data.file_uri))


def render(say, seen):
    split = pieces if seen.streamed else lambda text: [text] if text else []
    parts = [{"text": each, "thought": True} for each in split(say.thinking)] + [{"text": t} for t in split(say.text)]
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in say.calls]
    if not calls and (seen.streamed or not parts):  # a stream's signature comes alone, at its end
        parts.append({"text": ""})
    # Google sends the standard alphabet, and its SDK sends the same bytes back in the one for URLs.
    signature = base64.b64encode(base64.urlsafe_b64decode(sign(seen.model, say.thinking))).decode()
    (calls[0] if calls else parts[-1])["thoughtSignature"] = signature
    parts, reason = parts + calls, "MAX_TOKENS" if say.cut else "STOP"
    if not seen.streamed:
        return plain(response(parts, reason))
    return stream(*(response([part]) for part in parts[:-1]), response(parts[-1:], reason))


def response(parts, reason=None):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | (
        {"finishReason": reason} if reason else {}
    )
    usage = USAGE if reason else {"promptTokenCount": shapes.INPUT, "totalTokenCount": shapes.INPUT}
    return checked(types.GenerateContentResponse, {"candidates": [candidate], "usageMetadata": usage})


def error(status, message):
    return {"error": {"code": status, "message": message, "status": STATUSES[status]}}


def fail(kind, seen):
    if kind == "declined":
        blocked = checked(types.GenerateContentResponse, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})
        return stream(blocked) if seen.streamed else plain(blocked)
    return failure(FAILURES[kind][0], error(*FAILURES[kind]))
