"""Whatever the manual names must exist."""

import re

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
ENGINES_FLAGS = {"--enable-prompt-tokens-details", "--load-format", "--config-format", "--tokenizer-mode"}


def text_in(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    return "".join(path.read_text(errors="replace") for path in paths if "__pycache__" not in path.parts)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text())]
    assert len(links) > 100
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_in(target)), (page.name, path, anchor)


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`((?:\w+/)+\w+)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 50
    found = {path for path in paths if (ROOT / path).exists() or list(ROOT.glob(f"src/{path}.[ch]pp"))}
    assert set(paths) == found


@pytest.mark.parametrize(
    ("pattern", "folders"),
    [
        (r"`(test_\w+)`", ["tests"]),
        (r"`(davit_[a-z]\w+)", ["src"]),
        (r"davit\.dev/([a-z][-\w]+)", ["src"]),
        (r"`(DAVIT_\w+)", ["src", "scripts", "deploy"]),
        (r"`(?:davit [^`]*? )?(--[-\w]+)", ["src"]),
    ],
    ids=["tests", "metrics", "annotations", "variables", "flags"],
)
def test_names_are_the_products(pattern, folders):
    names = {name for page in PAGES for name in re.findall(pattern, page.read_text())}
    code = text_in(*folders)
    assert len(names) > 3
    assert {name for name in names if name not in code} <= ENGINES_FLAGS
