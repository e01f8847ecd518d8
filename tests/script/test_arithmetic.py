import ast
import gc
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.setup import UNKNOWN
from svigil.backend.script.syntax import parsed
from svigil.backend.script.tables import Tables
from svigil.backend.script.words import words_of

VARIABLES = {"ID": "7", "PADDED": "010", "BELOW": "-3", "TEXT": "big.yaml"}
OPERANDS = st.sampled_from(["0", "2", "13", "017", "0x1f", "ID", "$ID", "${ID}", "PADDED", "10#$PADDED", "BELOW"])


def combined(parts):
    operation = st.tuples(parts, st.sampled_from(["+", " - ", "-", "*", " / ", "%"]), parts).map("".join)
    return operation | operation.map("({})".format)


def value(expression):
    [command] = parsed(f"echo $(( {expression} ))").children
    return words_of(command.children[1:], {name: (text,) for name, text in VARIABLES.items()}, Tables({}))[0]


def by_bash(expression):
    done = subprocess.run(["bash", "-c", f"echo $(( {expression} ))"], env=VARIABLES, capture_output=True, text=True)
    return UNKNOWN if done.stderr else done.stdout.strip()


@given(st.recursive(OPERANDS, combined, max_leaves=6))
def test_the_value_is_the_one_that_bash_prints(expression):
    assert value(expression) == by_bash(expression)


@pytest.mark.parametrize(
    "expression", ["BELOW / 2", "BELOW % 2", "ID % BELOW", "PADDED + 1", "10#$PADDED + 1", "2 * $((ID + 1))"]
)
def test_rounding_leading_zeros_and_nesting_are_the_shells(expression):
    assert value(expression) == by_bash(expression) != UNKNOWN


@pytest.mark.parametrize(
    "expression",
    ["RANDOM % 9", "$RANDOM % 9", "TEXT", "1 / 0", "08", "-ID + 1", "ID > 1 ? 2 : 3", "1, 2", "1+" * 200 + "1"],
)
def test_what_is_not_worked_out_is_not_guessed(expression):
    assert value(expression) == UNKNOWN


def test_python_that_is_parsed_meanwhile_does_no_harm():
    """A collection is where another thread, such as the screen's, gets its turn inside a parse."""

    def parse_a_key(phase, info):
        ast.literal_eval("('plot', 1)")

    threshold = gc.get_threshold()
    gc.callbacks.append(parse_a_key)
    gc.set_threshold(1)
    try:
        assert value("1 + 2 * ID") == "15"
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.remove(parse_a_key)
