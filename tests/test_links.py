"""Every relative link in the README and the manual leads to a file, and to a heading in it."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.paths import ROOT

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
MARKDOWN = MarkdownIt("commonmark").enable("table")


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives a page's headings. It numbers a heading that comes again."""
    tokens = MARKDOWN.parse(page.read_text(encoding="utf-8"))
    titles = [
        "".join(child.content for child in tokens[index + 1].children)
        for index, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}


def links(page: Path) -> dict[str, tuple[Path, str]]:
    """The file and the anchor of each relative link or image, by its address as written."""
    found = {}
    for token in MARKDOWN.parse(page.read_text(encoding="utf-8")):
        for child in token.children or ():
            address = child.attrGet("href") or child.attrGet("src")
            if address and not (url := urlsplit(unquote(address))).scheme:
                found[address] = (page.parent / url.path if url.path else page).resolve(), url.fragment
    return found


def broken_links(page: Path) -> list[str]:
    return [
        address
        for address, (target, anchor) in links(page).items()
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", [ROOT / "README.md", *MANUAL], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for target, _ in links(index).values()}
    assert [page for page in MANUAL if page != index and page.resolve() not in listed] == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("# The `plan` command's flags\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[a](#top) [b](other.md#the-plan-commands-flags) [c](other.md#twice-1) [d](https://example.org/x)\n"
        "`[e](code.md)` [f](gone.md) ![g](gone.svg) [h](#bottom)\n\n| Table |\n|---|\n| [i](other.md#comment) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.svg", "#bottom", "other.md#comment"]
