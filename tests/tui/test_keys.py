import re
from collections import defaultdict

import pytest

from svigil.backend.config import Config, config_dir
from svigil.backend.errors import InputError
from svigil.themes.palette import load_palettes, starting_theme
from svigil.tui.keys import keymap
from tests.cluster.harness import ROOT
from tests.tui.driver import demo


@pytest.mark.parametrize(
    ("remapped", "message"),
    [
        ({"cancle": "x"}, "Did you mean cancel?"),
        ({"cancel": "control-x"}, "is not a key"),
        ({"cancel": ""}, "is not a key"),
        ({"cancel": "r"}, "both cancel and requeue"),
        ({"cancel": "1"}, "Needs you"),
    ],
)
def test_a_wrong_key_setting_is_reported(remapped, message):
    with pytest.raises(InputError, match=message):
        keymap(remapped)


def test_two_actions_can_swap_keys_and_one_can_have_several():
    keys = keymap({"cancel": "r, Ctrl+K", "requeue": "c"})
    assert (keys["cancel"].keys, keys["requeue"].keys) == ("r ctrl+k", "c")


@pytest.mark.parametrize(("text", "message"), [('accent = "blurple"', "not a colour"), ('acent = "red"', "accent")])
def test_a_wrong_theme_file_is_reported(text, message):
    (config_dir() / "themes").mkdir(parents=True)
    (config_dir() / "themes/mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_palettes()


def test_a_mistyped_theme_is_reported():
    with pytest.raises(InputError, match="Did you mean light"):
        starting_theme(load_palettes(), "lihgt")


@pytest.mark.parametrize(
    ("key", "name"), [("I", "inspect"), ("!", "shell"), ("O", "pager"), ("@", "colleagues"), ("b", "open")]
)
async def test_a_key_that_the_user_has_bound_wins_over_a_later_default(key, name):
    assert keymap({"details": key})[name].keys == ""
    async with demo(Config(keys={"details": key})) as user:
        await user.sees("sweep")
        await user.press(key)
        await user.sees("Script as submitted")


# What a key does on the pages, by their actions' names. A key of the monitor keeps its meaning on all of them.
MEANINGS = {
    "+": "sample look",
    "B": "other_view switch other_grouping",
    "D": "direction",
    "F": "switch",
    "L": "scale switch",
    "R": "ask look",
    "X": "prune",
    "c": "act",
    "f": "filter",
    "o": "overlay",
    "r": "act requeue",
    "s": "sort switch",
    "v": "peers",
    "x": "axis pivot against next_mode",
    "y": "copy_link",
    "z": "switch commands",
}


def test_a_letter_has_one_meaning_on_every_page():
    found = defaultdict(set)
    for path in (ROOT / "tui/screens/pages").glob("*.py"):
        for keys, action in re.findall(r'Binding\("([^"]+)", "(\w+)', path.read_text()):
            for key in keys.replace("plus", "+").split(","):
                if re.fullmatch(r"[a-fimn-zA-FH-Z+]", key) and action != "leave":  # The others move the cursor.
                    found[key].add(action)
    assert found == {key: set(actions.split()) for key, actions in MEANINGS.items()}
