"""A load stores what the files say, or names what it left out."""

import logging
import os

import pytest
from pypdf import PdfWriter
from pypdf.annotations import FreeText

from agent_core.knowledge.base import AgentKnowledge
from agent_core.knowledge.document import Document
from agent_core.knowledge.files import PDFKnowledgeBase, TextKnowledgeBase
from tests.knowledge.fakes import ListDb, contents, write_pdf

CAFE = "Un café."


def load(path, store, **options):
    return TextKnowledgeBase(path=path, vector_db=store, **options).load()


def test_all_that_a_folder_holds_is_loaded_or_named(folder, tmp_path, caplog):
    (folder / ".git").mkdir()
    for name in ("A.MD", "more/prices.csv", ".draft.md", ".git/x.md", "private.md", "../outside.md"):
        (folder / name).write_text(name)
    (folder / "empty.md").write_text(" \n")
    (folder / "linked.md").symlink_to(tmp_path / "outside.md")
    (folder / "loop").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe.md")

    with caplog.at_level(logging.INFO):
        report = load(folder, store := ListDb(), exclude_files=["private.md"])

    assert contents(store) == ["../outside.md", "A.MD"]
    causes = {".git": "hidden", ".draft.md": "hidden", "loop": "link", "pipe.md": "pipe", "private.md": "exclude"}
    causes["more/prices.csv"] = "formats"
    assert report.ignored.keys() == {folder / name for name in causes}
    assert all(cause in report.ignored[folder / name] and name in caplog.text for name, cause in causes.items())
    assert (report.incomplete, report.skipped) == ({folder / "empty.md": ["it is empty"]}, {})
    assert "empty.md, but it is empty" in caplog.text


def test_a_file_that_path_also_names_does_not_count_as_ignored(folder):
    for name in ("a.md", "prices.csv"):
        (folder / name).write_text(name)
    assert load([folder, folder / "prices.csv"], ListDb()).ignored == {}


def test_the_log_names_the_first_of_many_files_even_when_none_is_loaded(folder, caplog):
    for number in range(25):
        (folder / f"{number:02}.docx").touch()
    with pytest.raises(FileNotFoundError):
        load(folder, ListDb())
    assert "19.docx and 5 more" in caplog.text


@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_file_with_a_byte_order_mark_is_read_rightly_or_skipped_under_any_encoding(folder, saved):
    (marked := folder / "marked.txt").write_bytes(f"\ufeff{CAFE}".encode(saved))
    family = saved.removesuffix("-le").removesuffix("-be")
    for encoding in ("utf-8", "utf-8-sig", "latin-1", "cp1251", "utf-16", "utf-16-le", "utf-16-be", "utf-32", saved):
        (folder / "plain.txt").write_text("Tea.", encoding=encoding)
        report = load(folder, store := ListDb(), encoding=encoding)
        if encoding.removesuffix("-sig") in (saved, family):
            assert contents(store) == ["Tea.", CAFE]
        else:
            assert contents(store) == ["Tea."]
            assert encoding.startswith(family) or f"pass encoding={family!r}" in report.skipped[marked]


def test_a_file_that_looks_like_utf8_in_a_folder_of_another_encoding_is_named(folder):
    for name, text, encoding in [("old", CAFE, "latin-1"), ("new", CAFE, "utf-8"), ("plain", "Tea.", "utf-8")]:
        (folder / f"{name}.txt").write_text(text, encoding=encoding)
    [(path, [gap])] = load(folder, ListDb(), encoding="latin-1").incomplete.items()
    assert path.name == "new.txt" and "looks like utf-8" in gap


def test_the_parts_of_a_pdf_that_are_not_text_of_a_page_are_named(folder):
    write_pdf(path := folder / "form.pdf", "refunds", "")
    writer = PdfWriter(clone_from=path)
    writer.add_attachment("terms.txt", b"No refunds.")
    writer.add_annotation(0, FreeText(text="Out of date!", rect=(0, 0, 9, 9)))
    writer.write(path)
    write_pdf(folder / "whole.pdf", "shipping")

    [(named, [pages, parts])] = PDFKnowledgeBase(path=folder, vector_db=ListDb()).load().incomplete.items()
    assert named == path and pages.endswith("scanned: 2") and parts.endswith("comments, attachments")


def test_a_renamed_folders_old_passages_are_named_until_they_are_dropped(folder, lance, tmp_path, caplog):
    for path in (folder / "refunds.md", tmp_path / "other.md"):
        path.write_text(f"old {path.stem}")
    load([folder, tmp_path / "other.md"], lance)
    renamed = folder.rename(tmp_path / "policies")
    (renamed / "refunds.md").write_text("new refunds")

    assert load(renamed, lance).stale == load(renamed, lance).stale == [folder / "refunds.md"]
    assert caplog.text.count(f"don't exist here: {folder / 'refunds.md'}.") == 2
    lance.sync([((folder / "refunds.md").as_posix(), [])])
    assert (load(renamed, lance).stale, contents(lance)) == ([], ["new refunds", "old other"])


def test_a_file_that_is_excluded_or_has_become_a_folder_leaves_the_store(folder, lance):
    for name in ("a.md", "b.md", "c.md"):
        (folder / name).write_text(name)
    load(folder, lance)
    (folder / "c.md").unlink()
    (folder / "c.md").mkdir()
    assert load(folder, lance, exclude_files="b.md").removed == [folder / "b.md", folder / "c.md"]
    assert contents(lance) == ["a.md"]


def test_a_folder_that_is_listed_for_two_tenants_is_stored_for_both(folder, lance):
    (folder / "a.md").write_text("tea")
    report = load([{"path": folder, "metadata": {"tenant": tenant}} for tenant in ("acme", "globex")], lance)
    assert contents(lance, tenant="acme") == contents(lance, tenant="globex") == ["tea"]
    assert report.loaded == [folder / "a.md"]


def test_a_file_in_two_locations_has_the_later_metadata_and_is_named(folder):
    (secret := folder / "more" / "pay.md").write_text("pay")
    paths = [{"path": folder, "metadata": {"for": "all"}}, {"path": secret, "metadata": {"for": "staff"}}]
    report = load(paths, store := ListDb())
    assert [document.meta_data for document in store.documents] == [{"for": "staff"}]
    assert report.incomplete == {secret: [f"it has the metadata of {secret}, and not that of {folder}"]}


def test_of_documents_that_share_an_id_the_last_stays_at_every_load(lance, caplog):
    for _ in range(2):
        AgentKnowledge(vector_db=lance).load_documents([Document("first", id="a"), Document("last", id="a")])
        assert contents(lance) == ["last"]
    assert "Different documents have the id 'a'" in caplog.text


def test_metadata_that_a_load_replaces_is_named(folder, store, caplog):
    (path := folder / "it's.md").write_text("milk")
    knowledge = TextKnowledgeBase(path=folder, vector_db=store)
    for metadata in ({}, {"user": "ann"}, {"user": "ann"}):
        assert knowledge.load_document(path, metadata).incomplete == {}
    for user, report in (("ann", knowledge.load_document(path, {"user": "bob"})), ("bob", knowledge.load())):
        gap = f"this replaced its copy with the metadata {{'user': '{user}'}}"
        assert report.incomplete == {path: [gap]} and gap in caplog.text
