import shutil

import pytest

from agent_core.knowledge.files import PDFKnowledgeBase, TextKnowledgeBase
from tests.knowledge.fakes import contents, write_pdf

POLICY = "# Refunds\n\nRefunds take five days.\n\n# Shipping\n\nShipping to a café costs €9.\n"
PASSAGES = ["# Refunds\n\nRefunds take five days.", "# Shipping\n\nShipping to a café costs €9."]


def texts(path, store, **options):
    return TextKnowledgeBase(path=path, vector_db=store, chunk_size=50, chunk_overlap=0, **options)


def test_a_folder_is_searched_in_depth_for_visible_files_of_the_right_kind(folder, lance):
    (folder / ".git").mkdir()
    for name in ["more/A.MD", "b.txt", "c.png", "._b.txt", ".git/d.txt"]:
        (folder / name).write_text("tea")
    texts(folder, lance).load()
    assert sorted(document.name for document in lance.search("tea")) == ["b.txt", "more/A.MD"]


def test_a_heading_stays_with_the_start_of_its_long_section(folder, lance):
    text = "# Refunds\n\nRefunds take five days, or six over a holiday."
    (folder / "policy.md").write_text(text)
    texts(folder, lance).load()
    assert contents(lance) == [text]


def test_loading_again_embeds_only_what_changed_and_drops_the_old_passage(folder, store):
    (folder / "policy.md").write_text(POLICY)
    texts(folder, store).load()
    (folder / "policy.md").write_text(POLICY.replace("five", "two"))
    for _ in range(2):
        texts(folder, store).load()
    changed = PASSAGES[0].replace("five", "two")
    assert store.embedder.embedded == [*PASSAGES, changed]
    assert contents(store) == [changed, PASSAGES[1]]


def test_deleted_and_emptied_files_leave_the_store_and_other_content_stays(folder, store, tmp_path):
    for path in [folder / "kept.md", folder / "deleted.md", folder / "emptied.md", tmp_path / "deleted.md"]:
        path.write_text(path.relative_to(tmp_path).as_posix())
    knowledge = texts(folder, store)
    texts([folder, tmp_path / "deleted.md"], store).load()
    knowledge.load_text("a note")
    (folder / "deleted.md").unlink()
    (tmp_path / "deleted.md").unlink()
    (folder / "emptied.md").write_text("\n")
    assert knowledge.load().removed == [folder / "deleted.md"]
    assert contents(store) == ["a note", "deleted.md", "docs/kept.md"]


def test_another_spelling_of_the_path_names_the_same_files(folder, lance, monkeypatch):
    (folder / "policy.md").write_text(POLICY)
    monkeypatch.chdir(folder / "more")
    for path in (folder, "..", "../policy.md"):
        texts(path, lance).load()
    assert contents(lance) == lance.embedder.embedded == PASSAGES


def test_a_folder_with_an_id_is_the_same_folder_at_any_path(folder, store, tmp_path):
    (folder / "policy.md").write_text(POLICY)
    (folder / "more" / "old.md").write_text("old")
    texts({"path": folder, "id": "docs"}, store).load()
    texts({"path": folder / "more", "id": "docs/other"}, store).load()
    store.embedder.embedded.clear()

    checkout = shutil.copytree(folder, tmp_path / "checkout")
    (checkout / "more" / "old.md").rename(checkout / "new.md")
    assert texts({"path": checkout, "id": "docs"}, store).load().removed == [checkout / "more" / "old.md"]
    assert store.embedder.embedded == ["old"]
    assert sorted(each.name for each in store.search("old", 9)) == ["new.md", "old.md", "policy.md", "policy.md"]


def test_a_likely_copy_of_a_stored_folder_is_kept_apart_with_a_warning(folder, lance, tmp_path, caplog):
    (folder / "policy.md").write_text("tea")
    copy = shutil.copytree(folder, tmp_path / "checkout" / "docs")
    for path in (folder, copy, copy):
        texts(path, lance).load()
    assert (contents(lance), caplog.text.count("If they are one file")) == (["tea", "tea"], 1)


def test_paths_that_would_wipe_passages_are_refused(folder, lance):
    with pytest.raises(ValueError, match="same id"):
        texts([{"path": folder, "id": "a"}, {"path": folder / "more", "id": "a"}], lance)
    with pytest.raises(ValueError, match="path is empty"):
        texts([], lance).load(recreate=True)


def test_one_format_may_be_given_as_a_string(folder, lance):
    for name in ("a.md", "b.bad"):
        (folder / name).write_text("tea")
    assert texts(folder, lance, formats=".md").load().loaded == [folder / "a.md"]


def test_a_paths_metadata_can_be_filtered_on_and_changed(folder, lance):
    (folder / "policy.md").write_text(POLICY)
    for tenant in ("acme", "globex"):
        texts([{"path": folder, "metadata": {"tenant": tenant}}], lance).load()
    assert (contents(lance, tenant="acme"), contents(lance, tenant="globex")) == ([], PASSAGES)


@pytest.mark.parametrize("recreate", [False, True])
def test_nothing_is_lost_when_embedding_fails_midway(folder, store, monkeypatch, recreate):
    monkeypatch.setattr("agent_core.knowledge.store.BATCH", 1)
    (folder / "a.md").write_text("old a")
    (folder / "b.md").write_text("old b")
    texts(folder, store).load()
    (folder / "a.md").write_text("new a")
    (folder / "b.md").write_text("outage")
    with pytest.raises(ConnectionError):
        texts(folder, store).load(recreate)
    assert contents(store) == ["old a" if recreate else "new a", "old b"]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (POLICY.encode("utf-8-sig"), {}),
        (POLICY.replace("\n", "\r\n").encode(), {}),
        (f"\n\n{POLICY}\n\n".encode(), {}),
        (POLICY.encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["bom", "crlf", "blank-lines", "utf-16"],
)
def test_a_file_saved_another_way_gives_the_same_passages(folder, lance, data, options):
    (folder / "policy.md").write_bytes(data)
    texts(folder, lance, **options).load()
    assert contents(lance) == PASSAGES


@pytest.mark.parametrize("data", [POLICY.encode("utf-16"), POLICY.encode("cp1252"), "plain".encode("utf-16-le")])
def test_a_file_in_another_encoding_is_named_and_keeps_its_old_passages(folder, lance, data, caplog):
    (folder / "policy.md").write_text(POLICY)
    texts(folder, lance).load()
    (folder / "policy.md").write_bytes(data)
    (folder / "tea.md").write_text("tea")
    assert texts(folder, lance).load().loaded == [folder / "tea.md"]
    assert "policy.md: it isn't utf-8 text" in caplog.text
    assert contents(lance) == [*PASSAGES, "tea"]


def test_a_path_with_nothing_to_read_is_an_error_and_the_store_stays(folder, lance):
    (folder / "policy.md").write_text(POLICY)
    knowledge = texts(folder, lance)
    knowledge.load()
    (folder / "policy.md").write_bytes(b"\xff")
    with pytest.raises(ValueError, match="No file could be read"):
        knowledge.load(recreate=True)
    (folder / "policy.md").unlink()
    with pytest.raises(FileNotFoundError, match="holds no readable"):
        knowledge.load(recreate=True)
    shutil.rmtree(folder)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        knowledge.load(recreate=True)
    assert contents(lance) == PASSAGES


def test_a_terminal_shows_progress(folder, lance, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    (folder / "policy.md").write_text(POLICY)
    texts(folder, lance).load()
    assert "100%" in capsys.readouterr().err


def test_a_pdfs_passages_know_their_page_and_pages_without_text_are_named(folder, lance, caplog):
    write_pdf(folder / "Policy.PDF", "refunds take days", "", "shipping is free")
    PDFKnowledgeBase(path=folder, vector_db=lance).load()
    [found] = lance.search("shipping", 1)
    assert found.hit() == {"name": "Policy.PDF", "meta_data": {"page": 3}, "content": "shipping is free"}
    assert "blank or scanned: 2." in caplog.text


def test_encrypted_scanned_and_damaged_pdfs_are_named_and_the_others_load(folder, lance):
    write_pdf(folder / "good.pdf", "good")
    write_pdf(folder / "no-printing.pdf", "opens freely", user_password="", owner_password="owner")
    write_pdf(folder / "locked.pdf", "secret", user_password="sesame")
    write_pdf(folder / "scan.pdf", "")
    (folder / "cut.pdf").write_bytes((folder / "good.pdf").read_bytes()[:200])
    (folder / "link.pdf").symlink_to("nowhere")

    skipped = PDFKnowledgeBase(path=folder, vector_db=lance).load().skipped
    causes = {"locked.pdf": "encrypted", "scan.pdf": "scanned", "cut.pdf": "damaged", "link.pdf": "No such file"}
    assert all(cause in skipped[folder / name] for name, cause in causes.items())
    assert contents(lance) == ["good", "opens freely"]

    assert len(PDFKnowledgeBase(path=folder, vector_db=lance, password="sesame").load().skipped) == 3
    assert contents(lance) == ["good", "opens freely", "secret"]
