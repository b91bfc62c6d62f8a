"""A leader that asks a researcher and an analyst side by side, and has a writer draw the conclusion.

In one process:

    python examples/research_team.py "Should we open our next shop in Porto or in Braga?"

On workers, in two terminals:

    agent-workers dev --agents examples/research_team.py
    agent-workers run research "Should we open our next shop in Porto or in Braga?"
"""

import asyncio
import sys
from typing import Literal

from agent_core import Agent

City = Literal["Porto", "Braga"]

# Invented data, in place of a search engine and a warehouse.
NOTES = {
    "Porto": "Crowded in summer and quiet in winter. Four rival shops are within a short walk.",
    "Braga": "Steady trade from students all year. The only rival shop is closing.",
}
FORECASTS = {
    "Porto": {"sales": 41_000, "costs": 36_500},
    "Braga": {"sales": 29_000, "costs": 22_000},
}


def read_notes(city: City) -> str:
    """Read the notes from a visit to a city."""
    return NOTES[city]


def monthly_profit(city: City) -> int:
    """Forecast a shop's monthly profit in a city, in euros."""
    return FORECASTS[city]["sales"] - FORECASTS[city]["costs"]


researcher = Agent(name="researcher", role="Finds out what each place is like.", tools=[read_notes])
analyst = Agent(name="analyst", role="Works out the figures.", tools=[monthly_profit])
writer = Agent(
    name="writer",
    role="Turns findings into a recommendation.",
    expected_output="One paragraph that opens with the recommendation, and uses only the findings given.",
    respond_directly=True,  # its words are the answer, so the leader needn't repeat them
)

# Workers offer only the leader: members need no registration of their own.
research = Agent(
    name="research",
    team=[researcher, analyst, writer],
    instructions=[
        "Ask the researcher and the analyst in the same reply, so that they work at the same time.",
        "Then give the writer the question and everything that they found.",
    ],
    token_budget=50_000,
    show_tool_calls=True,
)

if __name__ == "__main__":
    question = " ".join(sys.argv[1:]) or "Should we open our next shop in Porto or in Braga?"
    asyncio.run(research.aprint_response(question, stream=True))
