import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.model.setup import LammpsCall
from svigil.backend.script.lammps_input import MOST_COMMANDS, follow_input


def followed(text, variables=(), **files):
    texts = {"/w/in.melt": text} | {f"/w/{name}": content for name, content in files.items()}
    return follow_input(LammpsCall("/w/in.melt", "/w", variables), texts)


def lengths(text, **options):
    return [run.steps for run in followed(text, **options).runs]


@pytest.mark.parametrize(
    "text",
    [
        "run 5000000",
        "\ufeffrun\t5000000\r\n",
        "  run 5000000 post no # run 7\n#run 8\n",
        "run &\n  5000000",
        "variable steps equal 5e6\nrun ${steps}",
        "variable n index 5000000 7\nrun $n",
        "variable n string 5000000\nrun ${n}",
        'variable ns equal 10\nvariable n equal "v_ns * 1e6 / dt"\ntimestep 2.0\nrun ${n}',
        "variable t index 0.005\ntimestep $t\nrun $(round(25000/dt))",
        "variable n equal 1\nvariable n equal 5*10^6\nrun $(v_n:%.0f)",
        "variable half equal 2500000\nrun $(2*(v_half+1)-2)",
        'print """\nrun 7\n"""\nprint "run 8 # $x"\nrun 5000000',
        'if "$a > 1" then "fix 1 all nve"\nrun 5000000',
        "include forces.in\nrun 5000000",
    ],
)
def test_a_runs_length_is_read_however_it_is_written(text):
    assert lengths(text) == [5_000_000]


def test_the_command_line_overrides_an_index_but_not_a_formula():
    text = "variable a index 10\nvariable b equal 2*$a\nrun $a\nrun $b"
    assert lengths(text, variables=(("a", "300"),)) == [300, 600]


def test_an_included_file_may_hold_variables_runs_and_logs():
    found = followed(
        "include settings\nrun $n\ninclude more", settings="variable n equal 5\nlog run$n.txt", more="run 7"
    )
    assert [run.steps for run in found.runs] == [5, 7]
    assert (found.logs, found.files) == (("/w/run5.txt",), {"/w/in.melt", "/w/settings", "/w/more"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run 100\nrun 900", [(0, 100), (100, 1000)]),
        ("run 100\nrun 900 upto", [(0, 100), (100, 900)]),
        ("run 100\nreset_timestep 0\nrun 900", [(0, 100), (0, 900)]),
        ("run 100\nclear\nreset_timestep 50\nrun 900", [(0, 100), (50, 950)]),
        ("variable i loop 3\nlabel top\nrun 10\nnext i\njump SELF top\nrun 5", [(0, 10), (10, 20), (20, 30), (30, 35)]),
        ("variable n index 10 20\nrun $n\nclear\nnext n\njump in.melt", [(0, 10), (0, 20)]),
    ],
)
def test_each_run_has_its_first_step_and_its_last(text, expected):
    assert [(run.first, run.last) for run in followed(text).runs] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("run ${unknown}\nrun 5", [0, 5]),
        ("variable n equal c_count\nrun $n", [0]),
        ("variable n getenv STEPS\nrun $n", [0]),
        ("variable n equal v_n+v_n\nrun $n", [0]),
        ("run $(1/0)\nrun $(9^9^9^9^9)\nrun $((1)", [0, 0, 0]),
        ("minimize 0 0 1000 1000\nrun 5", [0, 5]),
        ("read_restart a.restart\nrun 5\nrun 900 upto\nrun 7", [5, 0, 7]),
        ('variable n equal 900\nif "$x" then "variable n equal 9"\nrun $n', [0]),
        ('run 5\nif "$x" then quit\nrun 900', [5]),
        ('label top\nrun 5\nif "$e < 1" then "jump SELF end"\njump SELF top\nlabel end\nrun 900', [5]),
        ("run 5\njump in.other\nrun 900", [5]),
    ],
)
def test_what_cannot_be_known_adds_no_steps(text, expected):
    assert lengths(text) == expected


@pytest.mark.parametrize("text", ["run 1\njump SELF", "run 1\ninclude in.melt\ninclude in.melt\ninclude in.melt"])
def test_an_input_without_end_is_followed_only_so_far(text):
    assert 0 < len(lengths(text)) <= MOST_COMMANDS


COMMANDS = ["run", "variable a equal", "variable a loop", "next a", "jump SELF", "label", "if", "include", "minimize"]
WORDS = [*COMMANDS, "upto", "a", "$a", "$(v_a)", "5", "-1", "(", '"', "&", "#", "\n", "\n"]


@given(st.lists(st.sampled_from(WORDS), max_size=40))
def test_any_text_gives_runs_that_go_forwards(words):
    assert all(steps >= 0 for steps in lengths(" ".join(words)))
