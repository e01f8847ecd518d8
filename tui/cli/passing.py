"""Command lines that hand the words after `--` on to another program."""

from collections.abc import Callable
from itertools import islice, pairwise
from typing import Any

import click

from svigil.backend.errors import InputError
from svigil.backend.model.units import MINUTE, parse_duration, parse_size

LISTS = ("--put", "--get")


class PassingCommand(click.Command):
    """Its callback gets those words as `passed`."""

    def __init__(self, *args: Any, for_sbatch: str = "sbatch's options go after `--`.", **options: Any) -> None:
        super().__init__(*args, **options)
        self._for_sbatch = for_sbatch  # what to tell someone who gives it one of sbatch's options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        valued = {name for param in self.params if not getattr(param, "is_flag", True) for name in param.opts}
        words = self._arranged(args[:cut], valued, ctx)
        try:
            rest = super().parse_args(ctx, ["--help"] if words == ["-h"] else words)
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.format_message()} {self._for_sbatch}", ctx) from None
        ctx.params["passed"] = tuple(args[cut + 1 :])
        return rest

    def _arranged(self, args: list[str], valued: set[str], ctx: click.Context) -> list[str]:
        return args


class ScriptCommand(PassingCommand):
    """After SCRIPT, what is not one of svigil's options is the script's, and `--put a b` means `--put a --put b`."""

    def _arranged(self, args: list[str], valued: set[str], ctx: click.Context) -> list[str]:
        names = {name for param in self.get_params(ctx) for name in param.opts if name.startswith("-")}
        own: list[str] = []
        script: list[str] = []
        listing = ""
        words = iter(pairwise([*args, "-"]))
        for word, following in words:
            name = word.partition("=")[0]
            if name == "--read-only":  # to hand it on would submit the job
                raise click.UsageError("--read-only goes before the command.", ctx)
            if name in names or (word.startswith("-") and not script):
                own += [word, *(value for value, _ in islice(words, word in valued))]
                listing = name if name in LISTS else ""
            elif listing and script and not word.startswith("-"):
                own += [listing, word]
            elif listing and not script and not following.startswith("-"):
                raise click.UsageError(f"{word!r} could be SCRIPT or belong to {listing}. Give SCRIPT first.")
            else:
                script.append(word)
                listing = ""
        return [*own, "--", *script] if script else own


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
