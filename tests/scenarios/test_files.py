"""Files that tools return."""

import pytest

from agent_core import Audio, File, Function, Image, ModelProviderError, RunEvent, Video, tool
from agent_core.testing import ScriptedModel, call
from tests.scenarios.scripts import Sent, make, sent, transfer

PNG = b"\x89PNG a chart"
CHART = Image(content=PNG)
REPORT = File(content=b"a,b\n1,2\n", filename="report.csv")


def returning(value, name="draw", **options):
    return Function(name, entrypoint=lambda: value, **options)


def contents(files):
    return {file.filename: file.content for file in files}


def images_in(request):
    return [image.content for message in request.messages for image in message.images or ()]


def test_the_model_gets_the_text_the_names_and_the_images_and_the_caller_gets_it_all(drive):
    song, film = Audio(content=b"la", format="mp3"), Video(content=b"reel", filename="cat.mp4")
    agent = make(call("draw"), "Done", tools=[returning(["Drawn.", CHART, REPORT, song, film, "Enjoy."])])
    run = drive.stream(agent)

    assert sent(agent).results[0].splitlines() == [
        "Drawn.",
        "Enjoy.",
        "[File: image.png, image/png, 12 bytes]",
        "[File: report.csv, text/csv, 8 bytes]",
        "[File: audio.mp3, audio/mpeg, 2 bytes]",
        "[File: cat.mp4, video/mp4, 4 bytes]",
    ]
    assert [item.content for message in sent(agent).messages for item in message.media] == [PNG]
    response = run.response
    assert response.files == [File(content=REPORT.content, filename="report.csv", mime_type="text/csv")]
    assert contents(response.images) == {"image.png": PNG}
    assert (response.audio, response.videos) == ([song.model_copy(update={"filename": "audio.mp3"})], [film])
    [completed] = run.of(RunEvent.tool_call_completed)
    assert [(each.filename, each.size) for each in completed.files][:2] == [("image.png", 12), ("report.csv", 8)]
    assert not [event for event in run.events if REPORT.to_dict()["content"] in event.to_json()]


def test_a_file_on_disk_is_read_by_the_tools_step(drive, tmp_path):
    def draw():
        (path := tmp_path / "plot.png").write_bytes(PNG)
        return Image(filepath=path)

    agent = make(call("draw"), lambda _: (tmp_path / "plot.png").unlink() or "Done", tools=[draw])
    [image] = drive(agent).images
    assert (image.filename, image.content, image.filepath) == ("plot.png", PNG, None)


def test_async_tools_generators_and_the_cache_keep_files(drive, tmp_path):
    calls = []

    async def awaited():
        return REPORT

    def yielded():
        yield from ("Dr", "awn", CHART)

    @tool(cache_results=True, cache_dir=str(tmp_path))
    def kept():
        calls.append(1)
        return ["Kept", File(content=b"\x00\xff", filename="k.bin")]

    response = drive(make(*map(call, ["awaited", "yielded", "kept", "kept"]), "Done", tools=[awaited, yielded, kept]))
    assert contents(response.files) == {"report.csv": REPORT.content, "k.bin": b"\x00\xff", "k-2.bin": b"\x00\xff"}
    assert [each.result.splitlines()[0] for each in response.tools[1:]] == ["Drawn", "Kept", "Kept"]
    assert (len(response.images), calls) == (1, [1])


def test_a_list_with_no_file_in_it_and_a_shown_result_stay_as_they_were(drive):
    tools = [returning(["a", 1], "plain"), returning(["Look.", CHART], show_result=True, stop_after_tool_call=True)]
    response = drive(make(call("plain"), call("draw"), tools=tools))
    assert (response.tools[0].result, response.content, len(response.images)) == ("['a', 1]", "Look.", 1)


def test_namesakes_all_survive_and_no_name_is_a_path(drive):
    def save(name: str, text: str):
        return File(content=text.encode(), filename=name)

    names = ["a.txt", "../../A.txt", "C:\\b\\a.txt", "a-2.txt"]
    agent = make([call("save", name=name, text=name) for name in names], "Done", tools=[save])
    response = drive(agent)
    assert sorted(file.content.decode() for file in response.files) == sorted(names)
    assert len({name.lower() for name in contents(response.files)}) == 4
    for each in response.tools:
        told = each.result.removeprefix("[File: ").partition(",")[0]
        assert contents(response.files)[told].decode() == each.tool_args["name"]
        assert told.lower().startswith("a")


def test_files_over_the_limit_and_missing_ones_are_an_error_for_the_model(drive):
    big = returning(["Two files", File(content=b"x" * 60), File(content=b"y" * 60)], retries=2)
    agent = make([call("draw"), call("lost")], "Done", tools=[big, returning(File(filepath="/no/such"), "lost")])
    agent.limits = {"max_media_bytes": 100}
    response = drive(agent)
    over, missing = response.tools
    assert over.result == (
        "Two files\nThe tool ran, but its files were dropped. "
        "Their size in bytes is 120, over the limit MAX_MEDIA_BYTES (100)."
    )
    assert "There is no file /no/such" in missing.result
    assert (over.tool_call_error, missing.tool_call_error, response.files) == (True, True, [])


@pytest.mark.parametrize(("status", "said"), [(400, "Invalid content type."), (500, "image input is not supported")])
def test_a_model_that_refuses_images_is_sent_their_names_alone_from_then_on(drive, status, said):
    def answer(request):
        if images_in(request):
            return ModelProviderError(said, status)
        return call("draw") if len(Sent(request).results) < 2 else "Done"

    agent = make(answer, tools=[returning(CHART)])
    assert list(contents(drive(agent).images)) == ["image.png", "image-2.png"]
    assert [len(images_in(request)) for request in agent.model.requests] == [0, 1, 0, 0]
    assert "image-2.png" in sent(agent).results[1]


def test_a_refusal_for_another_reason_still_ends_the_run(drive):
    agent = make(call("draw"), ModelProviderError("No.", 400), tools=[returning(CHART)])
    with pytest.raises(ModelProviderError, match=r"No\."):
        drive(agent)
    assert len(agent.model.requests) == 3


def test_an_image_that_no_model_takes_and_one_at_a_url_reach_the_caller(drive):
    drawn = [Image(content=b"<svg/>", format="svg"), Image(url="http://127.0.0.1:1/a/cat.png?size=2")]
    agent = make(call("draw"), "Done", tools=[returning(drawn)])
    assert contents(drive(agent).images) == {"image.svg": b"<svg/>", "cat.png": None}
    assert [image.url for image in sent(agent).messages[-1].images] == [drawn[1].url]


def test_members_files_reach_the_caller_once_across_a_pause(drive):
    inner = make(call("draw"), "Drawn", name="inner", tools=[returning([REPORT, CHART])])
    second = returning(File(content=b"second", filename="report.csv"), requires_confirmation=True)
    member = make(transfer("inner"), call("draw"), "Both", name="bo", team=[inner], tools=[second])
    agent = make(call("draw"), transfer("bo"), "Done", team=[member], tools=[returning(REPORT)])

    paused = drive(agent)
    assert list(contents(paused.files)) == ["report.csv", "report-2.csv"]
    paused.tools_requiring_confirmation[0].confirmed = True
    response = drive.resume(agent, paused)

    assert [file.content for file in response.files] == [REPORT.content, REPORT.content, b"second"]
    assert contents(response.images) == {"image.png": PNG}
    assert all(f"[File: {file.filename}," in sent(agent).results[1] for file in response.files[1:])


def test_a_cut_takes_old_images_out_of_the_request_but_not_out_of_the_response(drive):
    agent = make(model=ScriptedModel(*[call("draw")] * 8, "Done", context_window=4000), tools=[returning(CHART)])
    assert len(drive(agent).images) == 8
    assert max(len(images_in(request)) for request in agent.model.requests) == 5  # at 750 tokens each


@pytest.mark.parametrize(("words", "charts", "shown"), [(9000, 1, 1), (1, 12, 4)])
def test_a_result_that_is_shown_in_part_keeps_its_list_of_files_and_the_images_that_fit(drive, words, charts, shown):
    model = ScriptedModel(call("draw"), "Done", context_window=8000)
    drive(agent := make(model=model, tools=[returning(["word " * words, *[CHART] * charts])]))
    [result] = sent(agent).results
    assert (result.count("[File: image"), len(images_in(sent(agent)))) == (charts, shown)
    assert ("For more" in result, f"{shown} of the {charts} images" in result) == (words > 1, shown < charts)


def test_the_limit_covers_all_of_a_runs_files_and_counts_the_same_bytes_once(drive):
    def save(letter: str):
        return File(content=letter.encode() * 40, filename=letter)

    agent = make(*(call("save", letter=letter) for letter in "abaca"), "Done", tools=[save])
    agent.limits = {"max_media_bytes": 100}
    response = drive(agent)
    assert list(contents(response.files)) == ["a", "b", "a-2", "a-3"]
    assert "of the run's files is 120, over the limit MAX_MEDIA_BYTES (100)" in response.tools[3].result


def test_a_data_url_is_a_file_like_any_other(drive):
    [image] = drive(make(call("draw"), "Done", tools=[returning(Image(url="data:image/gif;base64,aGk="))])).images
    assert (image.filename, image.content, image.url) == ("image.gif", b"hi", None)


def test_a_later_run_is_told_only_the_names(drive):
    agent = make(call("draw"), "Done", "Again", tools=[returning(CHART)], add_history_to_messages=True)
    drive(agent)
    assert drive(agent).images == []
    assert (images_in(sent(agent)), sent(agent).results) == ([], ["[File: image.png, image/png, 12 bytes]"])


def test_a_model_that_refuses_the_role_of_a_tools_images_still_gets_to_see_them(drive):
    def chart():
        return Image(content=b"\x89PNG")

    def strict(request):
        refusal = ModelProviderError("Unexpected role 'user' after role 'tool'", 400)
        return refusal if any(each.images for each in request.messages if each.role == "tool") else "I see it."

    agent = make(call("chart"), strict, tools=[chart])
    assert (drive(agent).content, len(agent.model.requests)) == ("I see it.", 3)
    assert (sent(agent).roles[-3:], len(sent(agent).messages[-1].images)) == (["tool", "assistant", "user"], 1)
