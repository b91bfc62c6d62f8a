"""Reads more documents than fit in a request, hands back a digest as a file, and says what that cost.

`DOCS_FOLDER` holds the documents, as `.md` or `.txt` files: by default, this project's manual.

In one process, which saves `digest.md` in the current folder:

    python examples/long_reader.py "What can go wrong in production?"

On workers, in two terminals:

    agent-workers dev --agents examples/long_reader.py
    agent-workers run reader "What can go wrong in production?" --output-dir .
"""

import os
import sys
from pathlib import Path

from agent_core import Agent, Compaction, File, RunEvent

FOLDER = Path(os.environ.get("DOCS_FOLDER") or Path(__file__).resolve().parents[1] / "docs")


def list_documents() -> list[str]:
    """List the names of the documents."""
    return sorted(path.name for path in FOLDER.iterdir() if path.suffix.lower() in (".md", ".txt"))


def read_document(name: str) -> str:
    """Read one document."""
    if name not in list_documents():  # the model chose the name, so it mustn't lead anywhere else
        raise ValueError(f"There is no document {name!r}.")
    return (FOLDER / name).read_text(encoding="utf-8-sig")


def take_note(agent: Agent, name: str, finding: str) -> str:
    """Note what a document says about the question."""
    agent.session_state["notes"][name] = finding
    return "Noted."


def write_digest(agent: Agent, conclusion: str) -> File:
    """Write the conclusion and all the notes to a file for the user."""
    notes = "".join(f"- **{name}**: {finding}\n" for name, finding in agent.session_state["notes"].items())
    return File(content=f"# Digest\n\n{conclusion}\n\n{notes}".encode(), filename="digest.md")


reader = Agent(
    name="reader",
    tools=[list_documents, read_document, take_note, write_digest],
    instructions="Read every document, one at a time, and take a note after each. Then write the digest.",
    session_state={"notes": {}},
    # Without this line, a cut comes only when the window is full. Shorter requests cost less.
    compaction=Compaction(at_tokens=30_000),
    cost_budget=5,
)

if __name__ == "__main__":
    for event in reader.run(
        " ".join(sys.argv[1:]) or "What can go wrong in production?", stream=True, stream_intermediate_steps=True
    ):
        if event.event is RunEvent.run_compacted:
            print(event.content)
    response = reader.run_response
    print(response.content)
    for file in response.files:
        Path(file.filename).write_bytes(file.content)
        print(f"Saved {file.filename}")
    print("The cost is unknown." if response.cost is None else f"It cost ${response.cost:.4f}.")
