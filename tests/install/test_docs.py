"""That the manual points at things which exist."""

import re

from support.machine import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def test_each_troubleshooting_entry_is_the_text_of_a_message():
    sources = (path for folder in ("lib", "gst") for path in (ROOT / folder).rglob("*.[ch]pp"))
    code = re.sub(r'"\s+"', "", "".join(path.read_text() for path in sources))
    page = (ROOT / "docs/guide/troubleshooting.md").read_text()
    messages = re.findall(r"^- \*\*`(.*?)`\*\*", page, re.M)
    assert 0 < len(messages) == page.count("\n- ")
    assert [message for message in messages if message not in code] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page} links to #{anchor}"
