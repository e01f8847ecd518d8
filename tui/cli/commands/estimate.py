"""`svigil estimate`."""

import sys
from typing import TypedDict

import click
from msgspec import structs

from svigil.backend.cluster import Cluster
from svigil.backend.errors import InputError
from svigil.backend.forecast.expectations import parse_total
from svigil.backend.forecast.forecast import SLACK, enough_limit
from svigil.backend.forecast.measurements import NO_COMMIT, Key, Measurement, Measurements
from svigil.backend.model.text import plain
from svigil.backend.model.units import format_duration, parse_duration
from svigil.backend.slurm.batch.demand import spell_limit
from svigil.backend.slurm.batch.options import read_options
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.measure import measure, plan
from svigil.tui.cli.invocation import Invocation
from svigil.tui.cli.output import JSON, print_json
from svigil.tui.cli.passing import Parsed, PassingCommand
from svigil.tui.cli.terminal import SignalledError, Signals, StatusLine


class EstimateJson(TypedDict):
    commit_id: str
    settings: str
    hardware: str
    rate: float
    unit: str
    total: float | None
    runtime: float | None
    limit: float | None
    cached: bool


@click.command(
    cls=PassingCommand,
    options_metavar="[OPTIONS]",
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("resources", metavar="[RESOURCES] -- COMMAND", nargs=-1, type=click.UNPROCESSED)
@click.option("--total", type=Parsed("n", parse_total), help="The steps of the full run. Default: what its log says.")
@click.option("--for", "seconds", type=Parsed("time", parse_duration), help="How much steady running to time.")
@click.option("--settings", metavar="TEXT", help="The settings to file it under. Default: the command.")
@click.option("--hardware", metavar="TEXT", help="The hardware to file it under. Default: like `1x gh200, 72 CPUs`.")
@click.option("--fresh", is_flag=True, help="Measure even if the cache has it.")
@JSON
@click.pass_obj
def estimate(
    invocation: Invocation,
    resources: tuple[str, ...],
    passed: tuple[str, ...],
    total: float | None,
    seconds: float | None,
    settings: str | None,
    hardware: str | None,
    fresh: bool,
    as_json: bool,
) -> None:
    """Run COMMAND briefly in an allocation, and tell how long the full run takes and the limit to ask for.

    RESOURCES are srun's options, such as --gpus 1 --mem 64G --partition short --chdir DIR. --time is the most that
    the measurement can take, 10 minutes by default. The command really runs, and writes whatever it writes.
    """
    options, stray = read_options(resources, "srun")
    if stray or not passed:
        raise InputError("The command goes after --", "Write it like: svigil estimate --gpus 1 -- python train.py")
    if "cpus" in options:
        options["cpus-per-task"] = options.pop("cpus")
    status = StatusLine(invocation.config.glyphs)
    cache = Measurements(invocation.config)

    async def find_or_measure(cluster: Cluster) -> tuple[Measurement, bool, JobShapes]:
        rehearsal = await plan(cluster, options, passed)
        usual = rehearsal.key
        key = Key(usual.commit, settings or usual.settings, hardware or usual.hardware)
        if cache.rows and not fresh and (known := cache.find(key)):  # a broken cache shows before anything runs
            return _of_length(known, total), True, rehearsal.limits
        if cluster.config.read_only:
            raise InputError(
                "Measuring starts a job, and svigil is read-only", "Leave out --read-only, or `read_only`."
            )
        measuring = measure(cluster, rehearsal, seconds or cluster.config.estimate.measure_for, status.show)
        measured = _of_length(structs.replace(await Signals().race(measuring), key=key), total)
        try:
            cache.add(measured)
        except InputError as error:
            status.say(f"svigil: {plain(str(error))}")
        return measured, False, rehearsal.limits

    try:
        found, cached, limits = invocation.run(find_or_measure)
    except SignalledError as signalled:
        status.say("Stopped; the allocation is released.")
        sys.exit(signalled.status)
    finally:
        status.say()
    if as_json:
        print_json(_json(found, cached))
    else:
        click.echo("\n".join(f"{name:<11}{plain(value)}" for name, value in _rows(found, cached, cache, limits)))


def _of_length(found: Measurement, total: float | None) -> Measurement:
    return structs.replace(found, extent=structs.replace(found.extent, total=total or found.extent.total))


def _json(found: Measurement, cached: bool) -> EstimateJson:
    return {
        "commit_id": found.key.commit,
        "settings": found.key.settings,
        "hardware": found.key.hardware,
        "rate": found.rate,
        "unit": found.unit,
        "total": found.extent.total,
        "runtime": found.runtime,
        "limit": found.runtime and enough_limit(found.runtime),
        "cached": cached,
    }


def _rows(found: Measurement, cached: bool, cache: Measurements, limits: JobShapes) -> list[tuple[str, str]]:
    rows = [("Throughput", f"{found.throughput} on {found.key.hardware}")]
    if not (runtime := found.runtime) or not found.extent.total:
        rows.append(("Runtime", "unknown: give the length of the full run with --total"))
    else:
        start_up = f", with {format_duration(found.extent.start_up)} of start-up" if found.extent.start_up >= 1 else ""
        rows.append(("Runtime", f"{format_duration(runtime)} for {found.extent.total:,.0f} {found.unit}s{start_up}"))
        limit = enough_limit(runtime)
        cap = limits.max_time
        note = f"{format_duration(SLACK)} of slack"
        if runtime > cap:
            note = f"the maximum; it takes {limits.pieces(runtime)} pieces, each resuming from a checkpoint"
        elif limit > cap:
            note = f"the maximum, with only {format_duration(cap - runtime)} of slack"
        rows.append(("Ask for", f"--time={spell_limit(min(limit, cap))}  ({note})"))
    version = "outside git" if found.key.commit == NO_COMMIT else f"at {found.key.commit}"
    when = f"earlier, {version}; --fresh measures again" if cached else f"now, {version}"
    return [*rows, ("Measured", when), ("Cache", str(cache.path))]
