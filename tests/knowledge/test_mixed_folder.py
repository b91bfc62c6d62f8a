"""FileKnowledgeBase loads each file of a folder, or names it with the reason."""

import json
import struct
import sys
import tracemalloc
import zipfile
import zlib

import docx
import pptx
import pytest

from agent_core import Agent, FileKnowledgeBase
from agent_core.testing import ScriptedModel
from tests.knowledge.fakes import contents, write_pdf
from tests.knowledge.office import edit, load, slide_of, workbook

COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)

PLACES = {
    "a.txt": ("apples", {}),
    "more/a.txt": ("apricots", {}),
    "B.MD": ("bananas", {"section": "Fruit"}),
    "c.html": ("cherries", {}),
    "d.pdf": ("dates", {"page": 2}),
    "more/E.DOCX": ("elderberries", {"section": "Berries"}),
    "f.pptx": ("figs", {"slide": 1}),
    "g.xlsx": ("grapes", {"sheet": "Stock", "rows": "2"}),
    "h.csv": ("haws", {"rows": "2-3"}),
    "j.json": ("jujubes", {"json_path": "$"}),
    "k.jsonl": ("kiwis", {"rows": "2"}),
}


@pytest.fixture
def mixed(folder):
    texts = {"a.txt": "apples", "more/a.txt": "apricots", "B.MD": "# Fruit\nbananas", "c.html": "<p>cherries"}
    texts |= {"h.csv": "name,kg\nhaws,1\nhips,2", "j.json": '["jujubes"]', "k.jsonl": '\n"kiwis"'}
    for name, text in texts.items():
        (folder / name).write_text(text)
    write_pdf(folder / "d.pdf", "", "dates")
    document = docx.Document()
    document.add_heading("Berries")
    document.add_paragraph("elderberries")
    document.save(folder / "more" / "E.DOCX")
    slide_of(deck := pptx.Presentation(), "figs")
    deck.save(folder / "f.pptx")
    workbook(["name", "kg"], ["grapes", 3]).save(folder / "g.xlsx")
    return folder


@pytest.fixture
def good(folder):
    """A folder with a file that must load, whatever is wrong with the others."""
    (folder / "z.txt").write_text("tea")
    return folder


def why_skipped(folder, **options):
    report, documents = load(folder, **options)
    assert [each.content for each in documents] == ["tea"]
    return {path.name: reason for path, reason in report.skipped.items()}


def test_each_passage_says_where_it_came_from_and_a_second_load_adds_nothing(mixed, store):
    knowledge = FileKnowledgeBase(mixed, store)
    first = knowledge.load()
    assert (set(first.loaded), first.skipped, first.ignored) == ({mixed / name for name in PLACES}, {}, {})
    for name, (word, place) in PLACES.items():
        [found] = knowledge.search("any", filters={"file": name} | place)
        assert (found.name, found.meta_data) == (name, {"file": name} | place) and word in found.content

    assert knowledge.load() == first
    assert len(store.embedder.embedded) == len(contents(store)) == len(PLACES)


def test_the_model_and_the_caller_both_get_the_place(folder, lance):
    workbook(["name", "kg"], ["grapes", 3]).save(folder / "more" / "g.xlsx")
    (knowledge := FileKnowledgeBase(path={"path": folder, "metadata": {"tenant": "acme"}}, vector_db=lance)).load()
    agent = Agent(model=ScriptedModel("Three."), knowledge=knowledge, add_references=True)

    response = agent.run("grapes", knowledge_filters={"sheet": "Stock"})

    [hit] = response.extra_data.references[0].references
    assert hit["meta_data"] == {"file": "more/g.xlsx", "sheet": "Stock", "rows": "2", "tenant": "acme"}
    asked = next(message.content for message in response.messages if message.role == "user")
    assert '"more/g.xlsx"' in asked and '"rows": "2"' in asked


def test_a_file_that_loses_its_table_is_replaced_without_a_warning(folder, lance):
    for text in ("a|b\n-|-\n1|2", "plain"):
        (folder / "a.md").write_text(text)
        assert FileKnowledgeBase(folder, lance).load().incomplete == {}
    assert contents(lance) == ["plain"]


def test_what_is_never_opened_is_named(good, tmp_path, caplog):
    causes = {"~$plan.docx": "lock file", ".secret.txt": "hidden", "photo.png": "formats"}
    causes |= {"old.DOC": "Save it as .docx", "old.xls": "Save it as .xlsx", "old.ppt": "Save it as .pptx"}
    for name in [*causes, "../outside.txt"]:
        (good / name).write_text("private")
    links = {"out.txt": tmp_path / "outside.txt", "up": good, "self.txt": "self.txt", "broken.txt": "nowhere"}
    for name, target in links.items():
        (good / name).symlink_to(target)
    (good / "more" / "alias.txt").symlink_to("../z.txt")
    (tmp_path / "current").symlink_to(good)
    causes |= {"out.txt": "leads out of the folder", "up": "link to a folder"}

    report, documents = load(tmp_path / "current")

    assert [each.name for each in documents] == ["more/alias.txt", "z.txt"]
    assert {path.name for path in report.skipped} == {"self.txt", "broken.txt"}
    assert {path.name: causes[path.name] in why for path, why in report.ignored.items()} == dict.fromkeys(causes, True)
    assert all(name in caplog.text for name in causes.keys() - {".secret.txt"})


def test_a_file_that_becomes_a_link_to_the_outside_leaves_the_store_and_a_hidden_one_stays(good, lance, tmp_path):
    for name in ("a.txt", ".b.txt"):
        (good / name).write_text(name)
    (knowledge := FileKnowledgeBase(good, lance)).load()
    knowledge.load_document(good / ".b.txt")
    (good / "a.txt").symlink_to((good / "a.txt").rename(tmp_path / "a.txt"))
    assert (knowledge.load().removed, contents(lance)) == ([good / "a.txt"], [".b.txt", "tea"])


def test_a_file_that_path_names_is_read_whatever_its_suffix_or_target(folder, tmp_path):
    (tmp_path / "outside").write_text("tea")
    (folder / "link.log").symlink_to(tmp_path / "outside")
    (folder / "old.doc").write_bytes(COMPOUND_FILE)
    assert why_skipped([folder / "link.log", folder / "old.doc"]) == {
        "old.doc": ".doc files aren't read. Save it as .docx"
    }


def test_files_that_cannot_be_read_are_named_and_the_rest_loads(good, caplog):
    files = {
        **{f"junk.{suffix}": (b"junk", "damaged") for suffix in ("docx", "pptx", "xlsx", "pdf")},
        **{f"locked.{suffix}": (COMPOUND_FILE, "encrypted") for suffix in ("docx", "pptx", "xlsx")},
        **{f"latin.{suffix}": ("café".encode("cp1252"), "encoding=") for suffix in ("txt", "md", "html", "csv")},
        "binary.txt": (b"a\0b", "binary"),
        "quote.csv": (b'a,b\n1,"2', "row 2"),
        "cut.json": (b'{"a":\n[1,', "line 2"),
        "lines.json": (b"{}\n{}", "name it .jsonl"),
        "junk.jsonl": (b"junk", "none of its lines"),
        "deep.json": (b"[" * 101 + b"]" * 101, "nested more than 100"),
        "deeper.json": (b"[" * 200_000, "nested more than 100"),
        "deep.html": (b"<div>" * 3000 + b"lost", "nested more than 2,048"),
    }
    for name, (data, _) in files.items():
        (good / name).write_bytes(data)
    write_pdf(good / "scan.pdf", "")
    write_pdf(good / "locked.pdf", "pay", user_password="sesame")
    workbook(["a"]).save(good / "sheet.docx")
    workbook(["a"]).save(good / "strict.xlsx")
    edit(good / "strict.xlsx", "_rels/.rels", "schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml")
    docx.Document().save(good / "deep.docx")
    edit(good / "deep.docx", "word/document.xml", "<w:body>", "<w:body>" + "<w:sdt>" * 300 + "</w:sdt>" * 300)
    causes = {name: cause for name, (_, cause) in files.items()} | {"deep.docx": "256"}
    causes |= {"scan.pdf": "OCR", "locked.pdf": "password=", "sheet.docx": "isn't a .docx", "strict.xlsx": "Strict"}

    assert {name: causes[name] in why for name, why in why_skipped(good).items()} == dict.fromkeys(causes, True)
    assert all(f"Skipped {good / name}" in caplog.text for name in causes)
    assert load(good / "locked.pdf", password="sesame")[1][0].content == "pay"


def test_files_without_text_are_named(folder):
    for name, text in {
        "a.docx": "",
        "b.csv": ",,\n",
        "c.json": " ",
        "d.html": "<script>x</script>",
        "e.md": "\n",
    }.items():
        (folder / name).write_text(text)
    workbook().save(folder / "f.xlsx")
    report, documents = load(folder)
    assert (documents, list(report.incomplete.values())) == ([], [["it has no text"]] * 6)


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_files_own_mark_outranks_the_encoding_and_line_ends_make_no_difference(folder, saved):
    texts = {"a.txt": "café\nau lait", "b.md": "é|b\n-|-\n1|2", "c.html": "<p>café", "d.csv": "é;b\n1;2"}
    texts |= {"e.json": '"café"', "f.jsonl": '"café"\n2'}
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    clean = load(folder)
    for name, text in texts.items():
        (folder / name).write_text(text, saved, newline="\r\n")
    assert load(folder, encoding="cp1252") == clean


def test_a_file_may_have_just_the_most_bytes(good):
    (good / "big.txt").write_text("teas")
    assert why_skipped(good, max_file_bytes=3) == {"big.txt": "it has 4 bytes, and max_file_bytes is 3"}


@pytest.mark.parametrize(
    ("method", "declared", "cause"),
    [
        (zipfile.ZIP_DEFLATED, None, "unzips to more than max_expanded_bytes, which is 1,000,000"),
        (zipfile.ZIP_DEFLATED, (0, 9), "damaged"),
        (zipfile.ZIP_DEFLATED, (zlib.crc32(bytes(9)), 9), "damaged"),
        (zipfile.ZIP_BZIP2, (0, 9), "compressed in a way"),
    ],
)
def test_a_zip_bomb_is_never_inflated_whatever_it_declares(good, method, declared, cause):
    with zipfile.ZipFile(path := good / "bomb.xlsx", "w", method) as archive:
        archive.writestr("_rels/.rels", "")
        archive.writestr("[Content_Types].xml", bytes(20_000_000))
    if declared:
        data = bytearray(path.read_bytes())
        entry = data.rindex(b"PK\x01\x02")
        for offset, value in zip((16, 24), declared, strict=True):  # the checksum and the size
            struct.pack_into("<I", data, entry + offset, value)
        path.write_bytes(data)
    why_skipped(good, max_expanded_bytes=1_000_000)  # imports what it needs

    tracemalloc.start()
    try:
        assert cause in why_skipped(good, max_expanded_bytes=1_000_000)["bomb.xlsx"]
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_text_that_a_small_file_multiplies_meets_the_limit(good):
    (good / "spans.html").write_text(f"<table><tr><td rowspan=999>{'x' * 5000}" + "<tr><td>1" * 100)
    (good / "paths.json").write_text(json.dumps({"k" * 200: [1] * 2000}))
    write_pdf(good / "pages.pdf", *["x" * 60_000] * 2)
    assert why_skipped(good, max_expanded_bytes=100_000) == {
        "spans.html": "its text comes to more than max_expanded_bytes, which is 100,000",
        "pages.pdf": "its text comes to more than max_expanded_bytes, which is 100,000",
        "paths.json": "its passages come to more than max_expanded_bytes, which is 100,000",
    }


def test_an_xml_entity_reads_no_other_file(good, tmp_path):
    (tmp_path / "secret").write_text("private")
    doctype = f'<!DOCTYPE x [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    (document := docx.Document()).add_paragraph("here")
    document.save(good / "a.docx")
    edit(good / "a.docx", "word/document.xml", "<w:document", f"{doctype}<w:document")
    edit(good / "a.docx", "word/document.xml", "here", "here&e;")
    (good / "b.html").write_text(f"{doctype}<p>&e;")
    report, documents = load(good)
    assert len(report.loaded) == 3 and not any("private" in each.content for each in documents)


@pytest.mark.parametrize(
    ("library", "reader"), [("docx", "word"), ("openpyxl", "excel"), ("lxml", "html"), ("pypdf", "pdf")]
)
def test_a_missing_library_stops_the_load_with_the_command(mixed, monkeypatch, library, reader):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"agent_core.knowledge.readers.{reader}", raising=False)
    with pytest.raises(ModuleNotFoundError, match=rf"{library} is not installed.*pip install '\.\[documents\]'"):
        load(mixed)


@pytest.mark.parametrize("option", ["max_file_bytes", "max_expanded_bytes"])
def test_a_limit_that_no_file_could_meet_is_refused(folder, option):
    with pytest.raises(ValueError, match=f"{option} is 0"):
        load(folder, **{option: 0})


def test_a_name_or_a_value_that_is_not_unicode_is_stored_with_a_replacement(folder, lance):
    (folder / "caf\udce9.json").write_text(r'"\ud800"')
    FileKnowledgeBase(folder, lance).load()
    assert contents(lance, file="caf\ufffd.json") == ['$: "\ufffd"']
