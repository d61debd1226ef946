"""Every link in the manual, and every page that the source names, leads somewhere."""

import re

import pytest

from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def targets(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    found = re.findall(r"\]\(([^)\s]+)\)", text) + re.findall(r'src="([^"]+)"', text)
    return [target for target in found if "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(target, page):
    name, _, anchor = target.partition("#")
    file = page.parent / name if name else page
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_resolve(page):
    assert [target for target in targets(page) if not resolves(target, page)] == []


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "config.yaml", ROOT / "pyproject.toml", ROOT / "Makefile"]
    for folder in ("ddpg", "examples", "benchmarks"):
        files += [file for pattern in ("*.py", "*.yaml", "*.txt") for file in (ROOT / folder).rglob(pattern)]
    texts = [file.read_text(encoding="utf-8") for file in files]
    named = {target for text in texts for target in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", text)}
    assert "docs/configuration.md" in named
    assert [target for target in named if not resolves(target, ROOT / "README.md")] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / target.partition("#")[0] for target in targets(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - listed == set()
