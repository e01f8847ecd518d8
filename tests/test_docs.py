import re
import shlex
from itertools import takewhile

import pytest

from svigil.backend.config import load_config
from svigil.tui.cli import COMMANDS, main
from tests.cluster.harness import ROOT
from tests.tools.reference import pages

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_matches_the_code():
    for path, text in pages():
        assert path.read_text() == text, "run `make reference`"


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in COMMANDS if name != "monitor" and not re.search(rf"svigil [\w\\|]*\b{name}\b", manual)
    ] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_every_guide_opens_with_an_example():
    guides = [page for page in PAGES if page.parent.name == "guide"]
    assert guides
    assert [page.name for page in guides if not re.match(r"# .*\n\n```", page.read_text())] == []


@each_page
def test_links_lead_somewhere(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links(page) if anchor and anchor not in anchors(path)] == []


@each_page
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`((?:backend|tui|tests)/[\w/.]*)`", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_config_examples_load(tmp_path):
    examples = re.findall(r"```toml\n(?!# themes/)(.*?)```", "".join(page.read_text() for page in PAGES), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "config.toml").write_text(example)
        load_config(tmp_path / "config.toml")


def commands_in(page):
    """The words of each `svigil ...` in a block or between backticks. A word in capitals stands for a value."""
    text = page.read_text()
    blocks = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL))
    spelled = [*re.findall(r"^[ $]*svigil (.*)", blocks, re.MULTILINE), *re.findall(r"`svigil ([^`]*)`", prose(page))]
    return [
        list(takewhile(lambda word: word not in ("--", ">", ">>", "|"), shlex.split(each, True))) for each in spelled
    ]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "tui/cli/commands/SKILL.md"], ids=lambda page: page.name)
def test_the_commands_and_flags_that_a_page_shows_exist(page):
    for words in commands_in(page):
        name = next((word for word in words if word in COMMANDS), "monitor")
        command = main.get_command(None, name)
        known = {flag for option in (*main.params, *command.params) for flag in option.opts} | {"--help"}
        flags = {word.partition("=")[0] for word in words if word.startswith("-")}
        assert flags <= known or name == "estimate", words  # which passes srun's options on
        assert name != "monitor" or not words or not words[0].isalpha() or words[0].isupper(), words
