# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "openai==3.76.1",
# ]
# ///
"""The floor of workload E: a plain loop over the openai SDK."""

import json

from openai import AsyncOpenAI

from benchmarks.in_process import measure
from benchmarks.scenario import TOOLS, TWO_CALLS, lookup

client = AsyncOpenAI()


async def run(model, prompt):
    messages = [{"role": "user", "content": prompt}]
    while True:
        completion = await client.chat.completions.create(model=model, messages=messages, tools=TOOLS)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = lookup(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    measure(("openai",), "from openai import AsyncOpenAI", lambda: TWO_CALLS, run)
