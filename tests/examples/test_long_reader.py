import json
from dataclasses import replace

from agent_core import Price
from agent_core.testing import call
from agent_workers.testing import embedded
from examples import long_reader as example
from tests.support.windowed import Windowed, page_text


def test_it_reads_more_than_its_window_holds_and_returns_a_note_on_each_document(tmp_path, monkeypatch):
    names = [f"{number:02}.txt" for number in range(12)]
    for number, name in enumerate(names):
        (tmp_path / name).write_text(page_text(number, 20_000))
    monkeypatch.setattr(example, "FOLDER", tmp_path)

    def answer(request):
        last = next((each.tool_calls[0]["function"] for each in reversed(request.messages) if each.tool_calls), None)
        match last and (last["name"], json.loads(last["arguments"]).get("name")):
            case None:
                return call("read_document", name=names[0])
            case "read_document", name:
                return call("take_note", name=name, finding=request.messages[-1].text.partition(".")[0])
            case "take_note", name if name != names[-1]:
                return call("read_document", name=names[names.index(name) + 1])
            case "take_note", _:
                return call("write_digest", conclusion="Dull.")
        return "Done"

    model = Windowed(window=32_000, answer=answer, price=Price(2.5, 10))
    with embedded([replace(example.reader, model=model)]) as client:
        response = client.submit("reader", "Anything?").result(timeout=60)

    [digest] = response.files
    assert digest.content.decode().splitlines()[4:] == [f"- **{n:02}.txt**: Page {n} begins" for n in range(12)]
    assert (model.refusals, response.cost > 0) == (0, True)


def test_the_script_saves_the_file_and_prints_the_cost(run_directly, tmp_path):
    assert run_directly("long_reader.py", "Write the digest.").endswith("Saved digest.md\nIt cost $0.0001.\n")
    assert (tmp_path / "digest.md").read_text().startswith("# Digest")
