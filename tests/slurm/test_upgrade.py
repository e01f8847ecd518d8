"""A site that upgrades Slurm while svigil runs. The real scontrol answers, under the version that a file gives."""

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from svigil.backend.model.scope import Scope
from svigil.backend.slurm.queue.ledger import Ledger


@pytest.mark.parametrize("upgrade", ["a new file", "a link to another release", "only the controller"])
async def test_the_version_is_asked_again_after_an_upgrade_and_only_then(lab, upgrade):
    wrapper = (
        f'#!/bin/sh\necho "$*" >> {lab.work}/asked\n'
        f'{lab.which("scontrol")} "$@" | sed "/^SLURM_VERSION/s/=.*/= $(cat {lab.work}/version)/"\n'
    )
    for release in ("old", "new"):
        lab.write(f"{release}/bin/scontrol", wrapper)
    lab.write("version", "23.02.1")
    lab.run("ln", "-s", "old", "current")
    path = f"PATH={lab.work}/current/bin:{lab.run('printenv', 'PATH')}"
    cluster = Cluster(Link(LocalTransport(lab.as_user("env", path, "/usr/bin/python3"))), Config(), Profile())
    ledger = Ledger(cluster.slurm, Scope.live())

    async def release_and_requests():
        for _ in range(3):
            await ledger.poll(0)
        return (await cluster.slurm.site()).features.release, (lab.work / "asked").read_text().count("show config")

    try:
        assert await release_and_requests() == ("23.02", 1)
        lab.write("version", "23.11.4")
        if upgrade == "a new file":
            lab.write("old/bin/scontrol", wrapper)
        elif upgrade == "a link to another release":
            lab.run("ln", "-sfn", "new", "current")
        else:
            lab.control("stop", "slurmctld")
            try:
                assert (await ledger.poll(0)).outage
            finally:
                lab.control("start", "slurmctld")
        assert await release_and_requests() == ("23.11", 2)
    finally:
        await cluster.close()
