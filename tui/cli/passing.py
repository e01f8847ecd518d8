"""Command lines that hand the words after `--` on to another program."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import click

from svigil.backend.errors import InputError
from svigil.backend.model.units import MINUTE, parse_duration, parse_size

LISTS = ("--put", "--get")


class PassingCommand(click.Command):
    """Its callback gets those words as `passed`. Once SCRIPT is given, `--put a b` means `--put a --put b`."""

    def __init__(self, *args: Any, for_sbatch: str = "sbatch's options go after `--`.", **options: Any) -> None:
        super().__init__(*args, **options)
        self._for_sbatch = for_sbatch  # what to tell someone who gives it one of sbatch's options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        valued = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        words = _with_lists_spelled_out(args[:cut], valued)
        try:
            rest = super().parse_args(ctx, ["--help"] if words == ["-h"] else words)
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} {self._for_sbatch}", ctx) from None
        ctx.params["passed"] = tuple(args[cut + 1 :])
        return rest


def _with_lists_spelled_out(args: list[str], valued: set[str]) -> list[str]:
    words: list[str] = []
    option = ""
    script_seen = False
    for word, following in pairwise([*args, "-"]):
        if word.startswith("-"):
            name = word.partition("=")[0]
            option = name if name in LISTS else ""
        elif not words or words[-1] not in valued:
            if option and script_seen:
                words.append(option)
            elif option and not following.startswith("-"):
                raise click.UsageError(f"{word!r} could be SCRIPT or belong to {option}. Give SCRIPT first.")
            script_seen = True
        words.append(word)
    return words


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._parse(value) or self.fail("it must be more than 0.", param, ctx)
        except InputError as error:
            self.fail(str(error), param, ctx)


TIME = Parsed("time", lambda text: parse_duration(text, MINUTE))  # as in Slurm, a bare number is minutes
SIZE = Parsed("size", parse_size)
