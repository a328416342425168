"""The manual against the repository: its links, the pages that the code names, the commands and the Python API."""

import inspect
import re
from collections import Counter
from dataclasses import fields, is_dataclass

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

import shiftset
from helpers import REPOSITORY
from shiftset.benchmark.diff import Diff
from shiftset.benchmark.scoring.gate import Gate
from shiftset.cli import app

MANUAL = sorted((REPOSITORY / "docs").rglob("*.md"))
PAGES = [*MANUAL, *(REPOSITORY / name for name in ("README.md", "CHANGELOG.md", "data/README.md"))]
API_PAGE = REPOSITORY / "docs/reference/python.md"
INTERNAL = {"of_support"}  # `check` calls it with types that are not exported


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = [child for token in parse(page) for child in token.children or []]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parse(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{repeat}" if repeat else slug for slug, count in slugs.items() for repeat in range(count)}


def broken_links(page):
    broken = []
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def test_every_link_and_anchor_resolves():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


def test_a_missing_page_picture_or_anchor_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("## It's `here`\n[a](#its-here) [b](a.md#gone) [c](b.md) ![d](d.png) `[e](code.md)`\n")
    assert broken_links(page) == ["a.md#gone", "b.md", "d.png"]


def test_the_readme_leads_to_every_page():
    listed = {REPOSITORY / link.partition("#")[0] for link in links(REPOSITORY / "README.md")}
    assert set(MANUAL) - listed == set()


def test_the_pages_that_the_code_names_exist():
    patterns = ("pipeline/**/*.py", "pipeline/**/*.j2", "tests/*.py", "benchmarks/*.py", "*.yaml")
    text = "\n".join(file.read_text(encoding="utf-8") for pattern in patterns for file in REPOSITORY.glob(pattern))
    paths = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert [path for path in paths if not (REPOSITORY / path).exists()] == []
    titles = {parse(page)[1].content for page in MANUAL}
    assert set(re.findall(r"manual's \"(\w[^\"]*)\" page", text)) <= titles


def test_the_manual_names_every_command():
    text = "\n".join(page.read_text(encoding="utf-8") for page in MANUAL)
    commands = get_command(app).commands
    assert [name for name in commands if f"shiftset {name}" not in text and f"`{name}`" not in text] == []


def as_written(name, function):
    """A call with the function's parameters and defaults, without `self` and the types."""
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return name + str(inspect.Signature(plain)).replace("'", '"')


def members(owner):
    """Its public attributes by name, and its methods as calls."""
    names = {*vars(owner), *re.findall(r"self\.(\w+)(?:: \w+)? = ", inspect.getsource(owner))}
    names |= {field.name for field in fields(owner)} if is_dataclass(owner) else set()
    written = set()
    for name in names - INTERNAL:
        if name.startswith("_"):
            continue
        member = getattr(owner, name, None)
        if inspect.ismethod(member):
            written.add(as_written(f"{owner.__name__}.{name}", member))
        else:
            written.add(as_written(name, member) if inspect.isfunction(member) else name)
    return written


def code_in_section(title):
    section = API_PAGE.read_text(encoding="utf-8").split(f"\n## {title}\n")[1].split("\n## ")[0]
    return set(re.findall(r"(?<!`)`([^`\n]+)`", section))


@pytest.mark.parametrize("name", [*shiftset.__all__, "Diff", "Gate"])
def test_the_python_reference_is_exact(name):
    public = {"Diff": Diff, "Gate": Gate}.get(name) or getattr(shiftset, name)
    expected = {as_written(name, public)} if inspect.isfunction(public) else members(public)
    if name == "Benchmark":
        expected.add(as_written(name, public))
    if name == "Guard":
        expected.add(as_written("guard", public.__call__))
    documented = code_in_section(name)
    assert expected - documented == set()
    assert {code for code in documented if code.endswith(")")} - expected == set()
