import re

import pytest

from svigil.backend.config import load_config
from svigil.tui.cli import COMMANDS
from tests.cluster.harness import ROOT
from tests.tools.reference import pages

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_matches_the_code():
    for path, text in pages():
        assert path.read_text() == text, "run `make reference`"


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        name for name in COMMANDS if name != "monitor" and not re.search(rf"svigil [\w\\|]*\b{name}\b", manual)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_config_examples_load(page, tmp_path):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []
    for example in re.findall(r"```toml\n(?!# themes/)(.*?)```", text, re.DOTALL):
        (tmp_path / "config.toml").write_text(example)
        load_config(tmp_path / "config.toml")
