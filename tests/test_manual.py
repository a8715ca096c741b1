"""The manual holds together."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    return [
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose(page))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = [
        (to.name, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))
    ]
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {to for page in PAGES for to, _ in links(page) if to != page}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_the_readmes_example_finds_the_faults():
    [example] = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    labels = []  # of the records that it prints
    names = {"print": lambda _: labels.append(names["_"])}
    exec(example, names)
    assert sum(labels) >= 300 and labels.count(0) <= 40
