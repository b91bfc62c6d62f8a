# /// script
# requires-python = ">=3.11"
# dependencies = [
#     "dbos==3.9.0",
#     "openai==3.76.1",
#     "psutil==7.2.2",
#     "psycopg[binary]==3.3.11",
#     "sqlalchemy==2.1.10",
#     "pydantic-ai-slim[openai,dbos]==2.82.0",
# ]
# ///
"""Pydantic AI with its DBOS durability, on the same queue as bare DBOS."""

from dbos import DBOS

from benchmarks import scenario
from benchmarks.drivers.bare_dbos import SETTINGS, BareDbos


class PydanticAiDbos(BareDbos):
    packages = ("pydantic-ai-slim", "dbos", "openai")
    # Pydantic AI's HTTP client scans its connections at each request, so fewer runs share it.
    settings = SETTINGS["W1"]._replace(concurrency=16)

    def define_workflow(self):
        from pydantic_ai import Agent, UsageLimits
        from pydantic_ai.durable_exec.dbos import DBOSDurability
        from pydantic_ai.models.openai import OpenAIChatModel

        @DBOS.step()
        async def lookup(key: str) -> str:
            """Look a key up."""
            return scenario.lookup(key)

        agents = {
            model: Agent(OpenAIChatModel(model), name=model, tools=[lookup], capabilities=[DBOSDurability()])
            for model in scenario.MODELS
        }

        @DBOS.workflow(name="agent")
        async def agent(model, prompt):
            return (await agents[model].run(prompt, usage_limits=UsageLimits(request_limit=1000))).output


if __name__ == "__main__":
    PydanticAiDbos.main()
