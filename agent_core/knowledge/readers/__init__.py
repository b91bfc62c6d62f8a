"""One reader for each format. Each module has a `read`, and is imported at the first file that needs it."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path

from agent_core.knowledge.parts import Part
from agent_core.knowledge.readers.reading import Reading, UnreadableFile
from agent_core.support.extras import needs_extra

READERS = {
    suffix: reader
    for reader, suffixes in {
        "text": ".txt .rst",
        "markdown": ".md .markdown .mdx",
        "html": ".html .htm",
        "pdf": ".pdf",
        "word": ".docx",
        "powerpoint": ".pptx",
        "excel": ".xlsx .xlsm",
        "delimited": ".csv .tsv",
        "json": ".json .jsonl .ndjson",
    }.items()
    for suffix in suffixes.split()
}

_SAVE_AS = {
    suffix: readable
    for readable, suffixes in {
        ".docx": ".doc .docm .odt .rtf",
        ".pptx": ".ppt .pptm .odp",
        ".xlsx": ".xls .xlsb .ods",
    }.items()
    for suffix in suffixes.split()
}


def advice_for(path: Path) -> str | None:
    """What to do about an office document that has no reader."""
    suffix = path.suffix.lower()
    return f"{suffix} files aren't read. Save it as {_SAVE_AS[suffix]}" if suffix in _SAVE_AS else None


def read(file: Reading) -> list[Part]:
    """The file's parts. Raises `UnreadableFile` or `OSError` for whatever is wrong with the file."""
    if advice := advice_for(file.path):
        raise UnreadableFile(advice)
    if (size := file.path.stat().st_size) > file.max_file_bytes:
        raise UnreadableFile(f"it has {size:,} bytes, and max_file_bytes is {file.max_file_bytes:,}")
    suffix = file.path.suffix.lower()
    with needs_extra("documents"):
        reader = import_module(f"{__name__}.{READERS.get(suffix, 'text')}")
    try:
        return list(reader.read(file)) if size else []
    except (UnreadableFile, PermissionError):
        raise
    except Exception as error:  # on a damaged file, the libraries raise errors of every kind
        raise UnreadableFile(f"it is damaged, or isn't a {suffix} file ({error})") from error
