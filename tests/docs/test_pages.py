"""What the manual says outside its code."""

import dataclasses
import re
from pathlib import Path

import pytest

from agentkit_client import HttpOptions, Limits, StartOptions
from tests.docs import pages

PAGES = sorted(path.name for path in pages.DOCS.glob("*.md"))


def table(page, heading):
    """The second cell of each row under a heading, by the name in the first."""
    section = pages.read(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^\| `([a-z_]+)` \| (.*?) \|", section, re.MULTILINE))


def test_every_page_with_code_is_run():
    tests = "".join(path.read_text() for path in Path(__file__).parent.rglob("test_*examples.py"))
    played = set(re.findall(r'play(?:_apart)?\("(.+?)"', tests))
    assert {page for page in PAGES if pages.code_of(page)} <= played


def test_the_readme_links_to_every_page_and_to_no_missing_one():
    links = set(re.findall(r"\]\(([^)#]+)", pages.read("../README.md")))
    assert {f"docs/{page}" for page in PAGES} <= links
    assert [link for link in links if not (pages.DOCS.parent / link).exists()] == []


@pytest.mark.parametrize("page", ["../README.md", *PAGES])
def test_no_page_installs_the_strangers_package(page):
    assert not re.search(r"(install|uv add) +['\"]?agentkit[-_]client(?!\S* @ )", pages.read(page))


@pytest.mark.parametrize(
    ("heading", "options"), [("HTTP options", HttpOptions()), ("Runtime limits", Limits())]
)
def test_the_settings_and_their_defaults(heading, options):
    shown, defaults = table("connecting.md", heading), dataclasses.asdict(options)
    assert shown.keys() == defaults.keys()
    numbers = {name: value for name, value in defaults.items() if isinstance(value, int | float)}
    assert {name: float(shown[name].replace(",", "")) for name in numbers} == numbers


def test_the_options_of_a_start():
    assert table("runs.md", "Options of a start").keys() == StartOptions.__optional_keys__
