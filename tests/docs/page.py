"""Reads a Markdown page as a program, the files beside it, and links."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# (\w+\.py)\n")
_COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_LINK = re.compile(r'\]\(([^)\s]+)[^)]*\)|(?:src|href)="([^"]+)"')


@dataclass
class Page:
    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).as_posix()

    @cached_property
    def text(self):
        return self.path.read_text()

    @cached_property
    def blocks(self):
        """The Python blocks, by the number of lines above each."""
        fences = (fence for fence in _FENCE.finditer(self.text) if fence["language"] == "python")
        return {self.text.count("\n", 0, fence.start("code")): textwrap.dedent(fence["code"]) for fence in fences}

    @property
    def files(self):
        """The blocks that open with a comment such as `# support.py`."""
        return {named[1]: code for code in self.blocks.values() if (named := _FILE_NAME.match(code))}

    @property
    def program(self):
        """The other blocks, each on the lines that it has in the page, so that a traceback points there."""
        program = ""
        for above, code in self.blocks.items():
            if not _FILE_NAME.match(code):
                program += "\n" * (above - program.count("\n")) + code
        return program

    @property
    def commands(self):
        """Each `$ command` of the console blocks, with the output that is shown for it."""
        shown = "".join(fence["code"] for fence in _FENCE.finditer(self.text) if fence["language"] == "console")
        return _COMMAND.findall(shown)

    def uses(self, pattern):
        return any(re.search(pattern, code) for code in self.blocks.values())

    @property
    def relative_links(self):
        prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", self.text))
        targets = (markdown or html for markdown, html in _LINK.findall(prose))
        return [target for target in targets if not re.match(r"\w+:", target)]

    @property
    def anchors(self):
        headings = re.findall(r"^#+ (.*)", _FENCE.sub("", self.text), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def promised_output(code):
    """The comments that follow a `print`."""
    return re.findall(r"print\(.*\)  # (.*)", code)


def all_pages():
    return [Page(path) for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))]
