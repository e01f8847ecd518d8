"""What every argument that takes a JOB can do: name its cluster, and be completed by the shell."""

import os
import re
from collections.abc import Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

from svigil.tui.cli.invocation import Invocation

ON_SEVERAL = ("monitor", "jobs")  # these commands cover every cluster that is chosen


def equip(command: click.Command) -> click.Command:
    for param in command.params:
        if isinstance(param, click.Argument) and "JOB" in (param.metavar or ""):
            vars(param)["shell_complete"] = complete_file_or_job if _takes_files(param) else complete_job
            if command.name not in ON_SEVERAL:
                param.callback = _choose_cluster
    return command


def complete_job(context: click.Context, incomplete: str) -> list[CompletionItem]:
    """From the last poll on this machine: a Tab never logs in or asks Slurm."""
    from svigil.backend.errors import SvigilError
    from svigil.backend.watch import status

    # bash breaks words at a colon, and replaces only what follows it.
    line = re.sub(r"\s+", " ", os.environ.get("COMP_WORDS", ""))
    broken = re.search(r"(\S+) :(?: \S*)?$", line) if "bash" in os.environ.get("_SVIGIL_COMPLETE", "") else None
    host, colon, start = f"{broken[1]}:{incomplete.lstrip(':')}".partition(":") if broken else incomplete.partition(":")
    options = context.find_root().params
    invocation = Invocation(**{name: options[name] for name in ("hosts", "all_clusters", "ssh_config", "config_path")})
    try:
        hosts = [host] if colon else invocation.chosen
        labels = {each: invocation.label_of(each) for each in hosts}
    except SvigilError:
        return []
    is_prefixed = not broken and (colon or hosts[1:])
    return [
        CompletionItem(word, help=name)
        for each, label in labels.items()
        for job_id, name in status.known_jobs(label).items()
        if (word := f"{each}:{job_id}" if is_prefixed else job_id).startswith(start if broken else incomplete)
    ]


def complete_file_or_job(context: click.Context, incomplete: str) -> list[CompletionItem]:
    return complete_job(context, incomplete) or [CompletionItem(incomplete, type="file")]


def _choose_cluster(context: click.Context, param: click.Parameter, value: Any) -> Any:
    """Gives the command bare ids."""
    names: Sequence[str] = [value] if isinstance(value, str) else value
    if context.resilient_parsing or not names or (_takes_files(param) and _is_file(names[0])):
        return value
    if names[-1].startswith("/"):  # the positional form of `watch`, which has a host and a job's name among its words
        return value
    from svigil.tui.cli.clusters import on_one_cluster

    bare = on_one_cluster(context.obj, names)
    return bare[0] if isinstance(value, str) else tuple(bare)


def _takes_files(param: click.Parameter) -> bool:
    return "FILE" in (param.metavar or "")


def _is_file(name: str) -> bool:
    return name == "-" or "/" in name or (os.path.lexists(name) and not name.isdigit())
