"""If `ssh ALIAS` works, so does svigil."""

import subprocess

import pytest

from svigil.backend.errors import LinkError
from tests.link.site import Person, run, whoami
from tests.waiting import eventually, until


async def reaches(site, by, alias="login", person=None):
    link = site.link(alias, person)
    assert await whoami(link) == site.account.name
    assert by in link.transport.description
    return link


@pytest.fixture
def agent(site):
    path = site.folder / "agent"
    process = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
    until(path.exists, every=0.01)
    yield path
    process.terminate()
    process.wait()


def hand_to(agent, key):
    run("ssh-add", key, env={"SSH_AUTH_SOCK": str(agent), "PATH": "/usr/bin"})
    key.unlink()


async def test_includes_comments_missing_keys_and_bad_known_hosts_lines_are_no_obstacle(site):
    site.known_hosts.write_text("garbage\n@nonsense a b c\n")
    (site.folder / "extra conf").write_text(f"Host login # the cluster\n  User={site.account.name} # me\n")
    site.configure(f'Include "{site.folder}/extra*"')
    site.serve("login", client=[f"IdentityFile {site.folder}/missing", f"IdentityFile {site.identity}"])
    await reaches(site, "asyncssh")


async def test_tokens_are_expanded_in_proxyjump_and_in_paths(site):
    jump = site.serve("jump.login", client=["User nobody"])
    site.identity.rename(site.folder / "login-key")
    (site.folder / "jump.login-key").symlink_to("login-key")
    site.serve("login", client=["ProxyJump %r@jump.%n"])
    site.configure("Host *", f"IdentityFile {site.folder}/%n-key")
    await reaches(site, "through jump.login, by asyncssh")
    assert jump.count("Accepted publickey") == 1


async def test_a_chain_goes_through_listed_and_nested_jump_hosts_in_order(site):
    site.serve("first")
    site.serve("second", client=["ProxyJump first"])
    third = site.serve("third", client=["ProxyJump ignored", "Port 1"])
    site.serve("login", client=[f"ProxyJump second,{site.account.name}@third:{third.port}"])
    await reaches(site, "login through first through second through third, by asyncssh")


async def test_jump_hosts_in_a_circle_are_named(site):
    site.configure("Host a", "ProxyJump b", "Port 1", "Host b", "ProxyJump a", "Port 2")
    with pytest.raises(LinkError, match="in a circle"):
        await site.link("a").host()


async def test_a_proxy_command_is_left_to_openssh_and_its_chatter_ignored(site):
    site.serve("jump")
    site.serve("login", client=[f"ProxyCommand sh -c 'echo hello >&2; exec ssh -F {site.config} -W %h:%p jump'"])
    await reaches(site, "ProxyCommand")


async def test_what_an_alias_sets_for_interactive_use_is_switched_off(either):
    lines = ["RemoteCommand tmux attach", "RequestTTY force", "LogLevel QUIET", "ExitOnForwardFailure yes"]
    taken = either.serve("other").port
    either.serve("login", client=[*lines, f"LocalForward 127.0.0.1:{taken} 127.0.0.1:{taken}"])
    await reaches(either, "asyncssh" if either.transport == "auto" else "system")


async def test_setenv_reaches_commands(either):
    either.serve("login", "AcceptEnv PROJECT", client=["SetEnv PROJECT=a=b"])
    assert (await either.link().run(["printenv", "PROJECT"])).stdout == "a=b\n"


async def test_a_key_that_only_the_agent_has_is_used(site, agent):
    site.authorise(key := site.key("in-agent", "-t", "rsa", "-b", "2048"))
    hand_to(agent, key)
    site.serve("login", client=[f"IdentityAgent {agent}"])
    await reaches(site, "asyncssh")


async def test_a_certificate_on_disk_goes_with_its_key_in_the_agent(site, agent):
    site.authorise(None)
    hand_to(agent, site.identity)
    site.certify("+1h")
    site.serve("login", client=[f"IdentityAgent {agent}", "IdentitiesOnly yes"])
    await reaches(site, "asyncssh")


async def test_identities_only_keeps_the_agents_other_keys_back(site, agent):
    hand_to(agent, site.key("private"))
    server = site.serve("login", client=[f"IdentityAgent {agent}", "IdentitiesOnly yes"])
    site.authorise(None)
    with pytest.raises(LinkError):
        await site.link().host()
    fingerprint = run("ssh-keygen", "-lf", site.folder / "private.pub").split()[1]
    assert server.count("Failed publickey") and not server.count(fingerprint)


async def test_a_dead_agent_is_passed_over(site):
    site.serve("login", client=[f"IdentityAgent {site.folder}/gone"])
    await reaches(site, "asyncssh")


async def test_openssh_takes_over_where_asyncssh_cannot_log_in(site):
    server = site.serve("login", known=False)
    site.know(f"[127.0.0.1]:{server.port}", server.host_key)
    # Without its .pub, an encrypted PEM key cannot be offered before it is unlocked.
    site.authorise(key := site.key("old", "-t", "ecdsa", "-m", "PEM", passphrase="open sesame"))
    key.with_suffix(".pub").unlink()
    site.configure("Host login", f"IdentityFile {key}")
    await reaches(site, "asyncssh could not log in", person=Person("open sesame"))


async def test_a_control_master_is_used_as_soon_as_it_runs_and_outlives_svigil(site):
    server = site.serve("login", client=["ControlMaster auto", f"ControlPath {site.folder}/%C"])
    site.authorise(None)
    with pytest.raises(LinkError, match="Permission denied"):
        await (link := site.link()).host()
    site.authorise(site.identity)
    with subprocess.Popen(["ssh", "-F", site.config, "-N", "login"]) as master:
        try:
            check = ["ssh", "-F", site.config, "-O", "check", "login"]
            await eventually(lambda: subprocess.run(check, capture_output=True).returncode == 0)
            site.authorise(None)
            assert await whoami(link) == site.account.name
            await link.close()
            assert server.connections == 2
            run(*check)
        finally:
            master.terminate()


async def test_control_persist_spares_the_next_run_its_login(site):
    server = site.serve("login", client=["ControlMaster auto", f"ControlPath {site.folder}/%C", "ControlPersist 60"])
    try:
        for _ in range(2):
            await (await reaches(site, "ControlPath")).close()
        assert server.connections == 1
    finally:
        run("ssh", "-F", site.config, "-O", "exit", "login")


async def test_no_master_persists_where_the_link_must_end_with_the_certificate(site):
    site.serve("login", client=["ControlMaster auto", f"ControlPath {site.folder}/master", "ControlPersist 60"])
    link = site.link(end_with_certificate=True)
    await link.host()
    assert not (site.folder / "master").exists()
    await link.close()
    await eventually(lambda: not site.account.running())


async def test_a_faulty_config_gives_sshs_own_error(site):
    site.configure("Host login", "Hostnaem x")
    with pytest.raises(LinkError, match="line 2: Bad configuration option: hostnaem"):
        await site.link().host()


async def test_an_alias_is_never_taken_for_an_option(site):
    site.configure("Host *", "Port 1")
    with pytest.raises(LinkError):
        await site.link(f"-oProxyCommand=touch {site.folder}/ran").host()
    assert not (site.folder / "ran").exists()


async def test_a_missing_ssh_is_named(site, monkeypatch):
    site.configure("Host *", "Port 1")
    monkeypatch.setenv("PATH", str(site.folder))
    with pytest.raises(LinkError, match=r"ssh was not found\. Install"):
        await site.link().host()
