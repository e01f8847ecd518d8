"""Links that drop, stall or are refused, and certificates that run out."""

import asyncio
import time

import pytest

from svigil.backend.errors import LinkError
from svigil.backend.link import Lane, connection
from svigil.backend.link.ssh import transport
from tests.link.site import Person, Wire, whoami
from tests.waiting import eventually


@pytest.fixture
async def wire(either):
    """Between the laptop and the jump host."""
    async with Wire(jump := either.serve("real")) as wire:
        either.configure("Host jump", f"Port {wire.port}", f"HostKeyAlias [127.0.0.1]:{jump.port}")
        either.serve("login", client=["ProxyJump jump"])
        yield wire


def impatient(patch):
    patch.setattr(connection, "PATIENCE", 0.3)
    patch.setattr("svigil.backend.link.pipe.CLOSE_TIMEOUT", 0.3)
    patch.setattr("svigil.backend.link.ssh.builtin.CLOSE_TIMEOUT", 0.3)


async def begin(site, link, script="sleep 600", lane=Lane.COMMAND):
    """A command that is under way."""
    task = asyncio.create_task(link.run(["sh", "-c", f"touch begun; {script}"], 600, lane))
    await eventually((site.account.home / "begun").exists)
    return task


async def test_work_that_outlasts_a_closed_link_does_not_log_in_again(either, wire):
    link = either.link()
    assert await whoami(link) == either.account.name
    await link.close()
    with pytest.raises(LinkError, match="closed"):
        await whoami(link)
    await eventually(lambda: not either.account.running() and not either.clients())


async def test_a_dropped_link_fails_its_requests_ends_their_work_and_comes_back(either, wire):
    link = either.link()
    command = await begin(either, link)
    wire.cut()
    with pytest.raises(LinkError, match="dropped"):
        await command
    await eventually(lambda: not either.account.running() and not either.clients())
    assert await whoami(link) == either.account.name


async def test_an_action_is_finished_after_the_link_drops(either, wire):
    action = await begin(either, either.link(), "until [ -e go ]; do sleep 0.05; done; touch done", Lane.COMMIT)
    wire.cut()
    with pytest.raises(LinkError):
        await action
    await eventually(lambda: not any("sshd" in command for command in either.account.running()))
    either.account.write("go", "")
    await eventually(lambda: (either.account.home / "done").exists() and not either.account.running())


async def test_a_black_hole_is_blamed_on_the_link_and_not_on_the_filesystem(either, wire, monkeypatch):
    await (link := either.link()).host()
    wire.black_hole()
    with monkeypatch.context() as patch:
        impatient(patch)
        with pytest.raises(LinkError, match="stopped answering"):
            await link.call("host.commands.run", within=0.1, argv=["true"], timeout=1)
        await eventually(lambda: not either.clients())
    assert await whoami(link) == either.account.name


async def test_a_link_that_died_during_sleep_is_checked_on_waking(either, wire, monkeypatch, clock):
    monkeypatch.setattr(connection, "PING_EVERY", 3600)
    monkeypatch.setattr(connection, "NAP", 0.05)
    command = await begin(either, either.link())
    wire.black_hole()
    impatient(monkeypatch)
    clock.suspend(8 * 3600)
    with pytest.raises(LinkError, match="stopped answering"):
        await command


async def test_a_host_that_accepts_and_says_nothing_times_out(either):
    async with Wire(real := either.serve("real")) as wire:
        wire.swallow_new = True
        either.configure("Host login", f"Port {wire.port}", "ConnectTimeout 1", f"HostKeyAlias [127.0.0.1]:{real.port}")
        with pytest.raises(LinkError, match="timed out"):
            await (link := either.link()).host()
        assert not link.refused


async def test_a_host_that_is_down_gives_sshs_words_and_is_reached_when_it_is_back(either):
    either.serve("jump")
    server = either.serve("login", client=["ProxyJump jump"])
    server.stop()
    with pytest.raises(LinkError, match=r"^ssh: .*Connection refused"):
        await (link := either.link()).host()
    server.start()

    async def back():
        return not isinstance((await asyncio.gather(link.host(), return_exceptions=True))[0], LinkError)

    await eventually(back)


async def test_a_refused_login_is_not_repeated(either):
    server = either.serve("login")
    either.authorise(None)
    link = either.link()
    for _ in range(20):
        with pytest.raises(LinkError, match=r"Permission denied \(publickey\)"):
            await link.host()
    assert server.connections == {"auto": 2, "ssh": 1}[either.transport]


async def test_an_expired_certificate_is_named_and_its_renewal_noticed(either):
    either.certify("-2h:-1h")
    server = either.serve("login")
    link = either.link(renew="site-login")
    for _ in range(3):
        with pytest.raises(LinkError, match=r"certificate expired at .*Permission denied.*Run `site-login`"):
            await link.host()
    assert server.connections == 1
    either.certify("+12h")
    await link.host()
    assert link.expires_at == pytest.approx(time.time() + 12 * 3600, abs=300)


async def test_an_old_certificate_beside_a_key_that_works_is_not_shown(site):
    site.certify("-2h:-1h")
    site.authorise(site.identity)
    site.serve("login")
    await (link := site.link()).host()
    assert link.expires_at is None


async def test_the_link_does_not_outlive_the_certificate_where_the_site_forbids_it(either, monkeypatch):
    monkeypatch.setattr(transport, "CERTIFICATE_CHECK", 0.05)
    either.certify("+1h")
    server = either.serve("login")
    link = either.link(end_with_certificate=True)
    command = await begin(either, link)
    either.certify("+12h")
    await eventually(lambda: link.expires_at > time.time() + 11 * 3600)
    assert not command.done()
    either.certify("-1h:+1s")
    with pytest.raises(LinkError, match="certificate expired"):
        await command
    await eventually(lambda: not either.account.running())
    with pytest.raises(LinkError, match="certificate expired"):
        await link.host()
    assert server.connections == 1


async def test_files_go_to_the_login_host_without_a_second_login(either, tmp_path):
    server = either.serve("login", "AuthenticationMethods password")
    (tmp_path / "données").write_bytes(data := bytes(range(256)) * 8000)
    async with either.link(person=Person(either.account.password)).sftp() as sftp:
        await sftp.put(tmp_path / "données", "données")
        await sftp.symlink("données", "latest")
    assert (either.account.home / "latest").read_bytes() == data
    assert server.connections == 1


async def test_a_storage_host_is_reached_through_the_jump_host(either):
    jump = either.serve("jump")
    either.serve("login", client=["ProxyJump jump"])
    storage = either.serve("storage", "ForceCommand internal-sftp", client=["ProxyJump jump"])
    async with (link := either.link()).sftp("storage") as sftp:
        assert ".ssh" in await sftp.listdir()
    assert storage.connections == 1 and jump.connections == {"auto": 1, "ssh": 2}[either.transport]
    assert await whoami(link) == either.account.name
