import click
import pytest

from svigil.tui.cli.commands.submit import submit


def parsed(line):
    return submit.make_context("submit", line.split()).params


@pytest.mark.parametrize("line", ["job.sh --put a b", "job.sh --put=a b", "--put a --put b job.sh --wait"])
def test_put_takes_several_paths(line):
    found = parsed(line)
    assert (str(found["path"]), found["put"], found["arguments"]) == ("job.sh", ("a", "b"), ())


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("job.sh --out x --wait --to got", "--out x"),
        ("--wait job.sh a --to got -n -1 --lr=3 b", "a -n -1 --lr=3 b"),
        ("job.sh --put data --out x y --wait --to=got", "--out x y"),
        ("job.sh --waiting -xw --wait --to got -- -p short", "--waiting -xw"),
    ],
)
def test_after_the_script_other_options_are_its_own_and_svigils_still_work(line, arguments):
    found = parsed(line)
    assert (" ".join(found["arguments"]), found["wait"], str(found["target"])) == (arguments, True, "got")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--put a b job.sh", "Give SCRIPT first"),
        ("job.sh --read-only", "before the command"),
        ("-p short job.sh", "sbatch's options go after `--`"),
        ("job.sh --get out --to /bin/sh", "is a file"),
    ],
)
def test_a_line_that_cannot_be_meant_is_refused_before_any_job(line, said):
    with pytest.raises(click.UsageError) as refusal:
        parsed(line)
    assert said in refusal.value.format_message()
