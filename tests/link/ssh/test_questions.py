"""Passwords, passphrases, second factors and host keys."""

import asyncio
import logging

import pytest

from svigil.backend.errors import LinkError
from svigil.backend.link.ssh import attempt
from tests.link.site import Person, Wire, run, whoami
from tests.waiting import eventually

PASSWORD = "AuthenticationMethods password"
TWO_FACTORS = ("UsePAM yes", "AuthenticationMethods publickey,keyboard-interactive")


async def refusal(link):
    with pytest.raises(LinkError) as caught:
        await link.host()
    return str(caught.value)


async def test_each_hop_asks_for_its_own_factor_and_no_answer_is_logged(either, caplog):
    caplog.set_level(logging.DEBUG)
    either.serve("jump", *TWO_FACTORS)
    either.serve("login", PASSWORD, client=["ProxyJump jump"])
    person = Person(*[either.account.password] * 2)
    assert await whoami(either.link(person=person)) == either.account.name
    assert [(question.split()[-1], secret) for question, secret in person.questions] == [
        ("Password:", True),
        ("password:", True),
    ]
    assert "connected to login" in caplog.text and either.account.password not in caplog.text


async def test_a_mistyped_password_is_asked_for_again(either):
    either.serve("login", PASSWORD)
    assert await whoami(either.link(person=Person("typo", either.account.password))) == either.account.name


async def test_callers_share_one_question_which_outlasts_their_patience(either):
    either.serve("login", PASSWORD)
    asked, typed = [], asyncio.Event()

    async def slow_person(question, _):
        asked.append(question)
        await typed.wait()
        return either.account.password

    link = either.link(person=slow_person)
    impatient = asyncio.create_task(link.host())
    await eventually(lambda: asked)
    impatient.cancel()
    others = asyncio.gather(link.host(), link.host())
    typed.set()
    await others
    assert len(asked) == 1


async def test_a_declined_question_is_not_asked_again_until_the_user_retries(either):
    server = either.serve("login", PASSWORD)
    person = Person(None, either.account.password)
    link = either.link(person=person)
    for _ in range(5):
        assert "got no answer" in await refusal(link)
    assert link.refused and len(person.questions) == 1
    assert not server.count("Failed password") and not server.count("Failed none")
    link.retry()
    assert await whoami(link) == either.account.name
    assert not link.refused


async def test_a_question_is_withdrawn_when_the_server_hangs_up(site):
    async with Wire(server := site.serve("real", PASSWORD)) as wire:
        site.configure("Host login", f"Port {wire.port}", f"HostKeyAlias [127.0.0.1]:{server.port}")
        link = site.link(person=(person := Person(...)))
        login = asyncio.create_task(refusal(link))
        await eventually(lambda: person.questions)
        wire.cut()
        await login
    await eventually(lambda: person.withdrawn)
    assert link.refused


@pytest.mark.filterwarnings("ignore:DSA")
async def test_a_push_that_nobody_approves_is_not_sent_again(site, monkeypatch):
    import asyncssh  # as the server, since sshd would need a PAM module for this

    monkeypatch.setattr(attempt, "AFTER_ANSWER", 0.2)
    pushes = []

    class Pushing(asyncssh.SSHServer):
        def kbdint_auth_supported(self):
            return True

        async def get_kbdint_challenge(self, *_):
            pushes.append(approval := asyncio.Future())
            await approval

    key = site.key("pushing")
    async with asyncssh.listen("127.0.0.1", 0, server_factory=Pushing, server_host_keys=[key]) as server:
        site.know(f"[127.0.0.1]:{server.get_port()}", key)
        site.configure("Host login", f"Port {server.get_port()}")
        link = site.link()
        for _ in range(3):
            assert "not approved" in await refusal(link)
        await eventually(lambda: pushes)
    assert link.refused and len(pushes) == 1


async def test_closing_during_a_question_leaves_nothing(either):
    either.serve("login", PASSWORD)
    link = either.link(person=(person := Person(...)))
    login = asyncio.create_task(refusal(link))
    await eventually(lambda: person.questions)
    await link.close()
    assert "closed" in await login
    await eventually(lambda: person.withdrawn and not either.clients())


async def test_with_nobody_to_ask_no_password_is_tried(either):
    jump = either.serve("jump", PASSWORD)
    either.serve("login", client=["ProxyJump jump"])
    message = await refusal(either.link())
    assert "no terminal to ask on" in message and "password" in message and "ControlMaster" in message
    assert not jump.count("Failed password")
    await eventually(lambda: not either.clients())


async def test_an_encrypted_key_is_unlocked_once_for_all_hops_and_later_logins(site):
    site.authorise(key := site.key("locked", passphrase="open sesame"))
    site.configure("Host *", f"IdentityFile {site.key('unwanted', passphrase='never asked')}", f"IdentityFile {key}")
    site.serve("jump")
    login = site.serve("login", client=["ProxyJump jump"])
    link = site.link(person=(person := Person("typo", "open sesame")))
    assert await whoami(link) == site.account.name
    with pytest.raises(LinkError, match="dropped"):
        await link.run(["sh", "-c", "kill -9 $(ps -o ppid= -p $PPID)"])  # This ends the probe's server.
    assert await whoami(link) == site.account.name
    assert login.count("Accepted publickey") == 2
    assert [question.split(" for ")[0] for question, _ in person.questions] == [
        "Enter passphrase",
        "Wrong passphrase. Enter passphrase",
    ]
    assert all(str(key) in question and secret for question, secret in person.questions)


async def test_an_unknown_host_is_asked_about_with_its_fingerprint_and_then_known(site):
    server = site.serve("login", known=False, client=["HashKnownHosts yes"])
    await site.link(person=(person := Person("yes"))).host()
    [(question, secret)] = person.questions
    assert run("ssh-keygen", "-lf", server.host_key).split()[1] in question and not secret
    await (again := site.link()).host()
    assert "by asyncssh" in again.transport.description


@pytest.mark.parametrize("person", [None, Person("no")], ids=["nobody", "no"])
async def test_an_unknown_host_is_never_trusted_without_a_yes(site, person):
    server = site.serve("login", known=False)
    message = await refusal(site.link(person=person))
    assert ("Host key verification failed" if person else "SHA256:") in message
    assert not server.count("publickey") and not site.known_hosts.exists()


async def test_no_known_hosts_file_does_not_switch_the_check_off(site):
    server = site.serve("login", client=["UserKnownHostsFile none"])
    await refusal(site.link())
    assert not server.count("publickey")


async def test_a_changed_host_key_is_refused_without_a_question(either):
    server = either.serve("login", known=False)
    either.know(f"[127.0.0.1]:{server.port}", either.key("former"))
    message = await refusal(either.link(person=(person := Person("yes"))))
    assert "is not the one in known_hosts" in message and f"ssh-keygen -R '[127.0.0.1]:{server.port}'" in message
    assert not person.questions and not server.count("publickey")


async def test_a_revoked_host_key_is_refused(site):
    server = site.serve("login")
    site.know("@revoked *", server.host_key)
    await refusal(site.link())
    assert not server.count("publickey")


async def test_a_host_certificate_from_a_trusted_authority_is_accepted(site):
    key = site.key("signed-host")
    run("ssh-keygen", "-s", site.authority, "-h", "-I", "host", "-n", "127.0.0.1", f"{key}.pub")
    site.serve("login", f"HostKey {key}", f"HostCertificate {key}-cert.pub", known=False)
    site.know("@cert-authority *", site.authority)
    await (link := site.link()).host()
    assert "by asyncssh" in link.transport.description
