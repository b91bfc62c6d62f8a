"""What Word, PowerPoint and Excel files share: each is a zip archive of XML."""

from __future__ import annotations

import io
import re
import shutil
import zipfile

from lxml import etree

from agent_core.knowledge.readers.reading import Reading, UnreadableFile

_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
"""How a file starts if it is encrypted, or in a format from before 2007."""
_STRICT = b"http://purl.oclc.org/ooxml/"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"

_UNREAD = {
    "charts": re.compile(r"\w+/charts/.*\.xml"),
    "SmartArt": re.compile(r"\w+/diagrams/.*\.xml"),
    "embedded files": re.compile(r"\w+/embeddings/oleObject.*|word/afchunk.*"),
    "comments": re.compile(r"(xl|ppt)/comments.*\.xml"),
}


def unzipped(file: Reading) -> io.BytesIO:
    """A copy of the archive without compression.

    An archive can lie about its sizes, and the libraries inflate a member whole before they would notice. Copying
    inflates a little at a time and stops at the declared size, so they get only what was counted.
    """
    copy = io.BytesIO()
    with file.path.open("rb") as data:
        if data.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE:
            raise UnreadableFile(
                f"it is encrypted, or in an old Office format. Save it as {file.path.suffix} without a password"
            )
        with zipfile.ZipFile(data) as archive, zipfile.ZipFile(copy, "w") as plain:
            file.unzipped.add(sum(member.file_size for member in archive.infolist()))
            for member in archive.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{member.filename} is compressed in a way that Office doesn't use")
                with archive.open(member) as source, plain.open(member.filename, "w") as target:
                    shutil.copyfileobj(source, target)
            if _STRICT in plain.read("_rels/.rels"):
                raise UnreadableFile(f"it is Strict Open XML. Save it as an ordinary {file.path.suffix} file")
            names = plain.namelist()
    file.lacks("these parts aren't read", [kind for kind, name in _UNREAD.items() if any(map(name.fullmatch, names))])
    return copy


def drop_fallbacks(root: etree._Element) -> None:
    """Office stores text boxes and equations a second time, for its older versions."""
    etree.strip_elements(root, _FALLBACK, with_tail=False)
