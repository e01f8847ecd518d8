"""What works on a cluster, and how to fix the rest."""

from collections.abc import AsyncIterator
from typing import Literal

from msgspec import Struct

from svigil.backend import clock
from svigil.backend.cluster import Cluster
from svigil.backend.errors import SvigilError
from svigil.backend.inspection.look import py_spy_folders
from svigil.backend.link import Lane
from svigil.backend.model.units import HOUR, format_duration
from svigil.backend.probe.node import stacks, unwinders
from svigil.backend.probe.runtime import session
from svigil.backend.slurm import features, health


class Check(Struct, frozen=True):
    """`warning`: svigil works, with something missing. `skipped`: it was not, or could not be, checked."""

    name: str
    status: Literal["ok", "warning", "error", "skipped"]
    detail: str
    fix: str | None = None

    @classmethod
    def failed(cls, name: str, error: SvigilError, status: Literal["warning", "error"] = "error") -> "Check":
        return cls(name, status, error.message, error.hint or None)


async def check_cluster(cluster: Cluster) -> AsyncIterator[Check]:
    """Each check as it is made. One that fails stops those that rest on it."""
    yield _profile(cluster)
    blocker = None
    for name, check in (
        ("link", _link),
        ("slurm", _slurm),
        ("accounting", _accounting),
        ("state", _state),
        ("inspect", _inspect),
    ):
        if blocker:
            yield Check(name, "skipped", f"needs {blocker}")
            continue
        try:
            yield await check(cluster)
        except SvigilError as error:
            blocker = {"link": "the link", "slurm": "Slurm"}.get(name)
            yield Check.failed(name, error, "error" if blocker else "warning")
        if name == "link" and not blocker and cluster.link.expires_at:
            yield _certificate(cluster.link.expires_at - clock.now(), cluster)


def _profile(cluster: Cluster) -> Check:
    profile = cluster.profile
    limits = [
        profile.max_gpus and f"{profile.max_gpus} GPUs",
        profile.max_time and f"{format_duration(profile.max_time)} a job",
        profile.cpus_per_gpu and f"{profile.cpus_per_gpu} CPUs a GPU",
        profile.poll_floor and f"{profile.poll_floor:g} s between polls",
    ]
    said = ", ".join(str(limit) for limit in limits if limit) or "no limits set"
    return Check("profile", "ok", f"{cluster.label}: {said}" if cluster.label else said)


async def _link(cluster: Cluster) -> Check:
    link = cluster.link
    host = await link.host()
    trips = []
    for _ in range(3):
        began = clock.monotonic()
        python = await link.remote(session.python, Lane.FILES)()
        trips.append(clock.monotonic() - began)
    facts = [f"{host.user}@{host.hostname}", f"Python {python}"]
    if link.transport.remote:
        facts.append(f"round trip {min(trips) * 1000:.0f} ms")
    return Check("link", "ok", f"{link.transport.description}\n{', '.join(facts)}")


def _certificate(left: float, cluster: Cluster) -> Check:
    detail = f"expires in {format_duration(left)}"
    if cluster.profile.end_with_certificate:
        detail += ", and the link ends with it"
    if left > HOUR:
        return Check("certificate", "ok", detail)
    return Check(
        "certificate", "warning", detail, f"Run `{cluster.profile.renew}`." if cluster.profile.renew else "Renew it."
    )


async def _slurm(cluster: Cluster) -> Check:
    try:
        await health.ask_controller(cluster.slurm)
    except SvigilError as error:
        if cluster.link.transport.remote and "not found" in error.message:
            fix = 'If it needs a module, give this cluster\'s profile a line like `setup = "module load slurm"`.'
            raise SvigilError(error.message, fix) from None
        raise
    site = await cluster.slurm.site()
    detail = f"{site.settings.get('SLURM_VERSION', 'an unknown version')} on cluster {site.name}"
    if not site.features.is_supported:
        return Check(
            "slurm", "error", detail, f"svigil needs {features.OLDEST} or later; ask the site about an upgrade."
        )
    if site.is_private("nodes"):
        lost = "What is free, and whether a job fits a node, are unknown."
        if not site.features.expands_node_name:
            lost += " A log with %N in its name is found only if the node's host name is its name in Slurm."
        return Check(
            "slurm", "warning", f"{detail}, which hides its nodes", f"{lost} Only the site can change PrivateData."
        )
    return Check("slurm", "ok", detail)


async def _accounting(cluster: Cluster) -> Check:
    site = await cluster.slurm.site()
    if not site.has_accounting:
        lost = f"Steps are not shown, and jobs are lost {format_duration(site.min_job_age)} after they end."
        return Check("accounting", "warning", "off on this cluster", f"{lost} Only the site can turn it on.")
    await health.ask_accounting(cluster.slurm)
    keeps_scripts = "job_script" in site.settings.get("AccountingStoreFlags", "")
    return Check("accounting", "ok", f"answers, and {'keeps' if keeps_scripts else 'does not keep'} job scripts")


async def _state(cluster: Cluster) -> Check:
    try:
        await cluster.store.write("doctor", {"trial": True})
        await cluster.store.write("doctor", {"trial": None})
    except SvigilError as error:
        fix = "Nothing can be remembered or shared. Free some space, or set XDG_STATE_HOME on the login host."
        raise SvigilError(error.message, fix) from None
    return Check("state", "ok", await cluster.store.root())


async def _inspect(cluster: Cluster) -> Check:
    """Of the login host. A compute node can differ, and a job's own environment can have py-spy."""
    site = await cluster.slurm.site()
    if cluster.config.look_inside == "never":
        return Check("inspect", "skipped", 'the config has `look_inside = "never"`')
    if not site.features.has_full_overlap:
        return Check("inspect", "skipped", "needs Slurm 22.05 or later")
    folders = py_spy_folders(cluster)
    problem = await cluster.link.remote(stacks.what_works)(folders)
    unwinder = await cluster.link.remote(unwinders.find_unwinder)(folders)
    native_fix = "" if unwinder else "For `inspect --native`, put eu-stack (from elfutils) or gdb on the job's PATH."
    fixes = {
        stacks.NOT_INSTALLED: "For Python stacks, run `pip install py-spy` in the job's environment.",
        stacks.NOT_ALLOWED: "Stacks need `kernel.yama.ptrace_scope = 0` on the nodes, which only the site can set.",
    }
    if problem:
        lost = "stacks" if problem == stacks.NOT_ALLOWED else "Python stacks"
        detail = f"reads processes, but no {lost}: {problem} on the login host"
        return Check("inspect", "ok", detail, f"{fixes[problem]} {native_fix}".strip())
    return Check("inspect", "ok", "reads processes, and Python stacks through py-spy", native_fix or None)
