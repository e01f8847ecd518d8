"""A login from the command line."""

from tests.link.terminal import Terminal
from tests.waiting import until

PASSWORD = "AuthenticationMethods password"


def doctor(site):
    config = site.folder / "svigil.toml"
    config.write_text(f'[clusters.c]\nhost = "login"\ntransport = "{site.transport}"\nssh_config = "{site.config}"\n')
    site.account.write("bin/squeue", "#!/bin/sh\ntouch begun\nexec sleep 600\n")
    site.account.write(".profile", "PATH=~/bin:$PATH\n")
    return Terminal("--config", config, "--host", "c", "doctor")


def test_the_host_key_is_confirmed_in_sight_and_the_password_unseen(site):
    site.serve("login", PASSWORD, known=False)
    with doctor(site) as terminal:
        terminal.expect("SHA256:")
        terminal.type("yes\n")
        terminal.expect("password:")
        terminal.type(f"{site.account.password}\n")
        terminal.expect("✓ link")
        assert "? yes" in terminal.text and site.account.password not in terminal.text and terminal.echoes


def test_ctrl_c_at_a_question_restores_the_terminal(either):
    server = either.serve("login", PASSWORD)
    with doctor(either) as terminal:
        terminal.expect("password:")
        terminal.type("half\x03")
        assert terminal.wait() == 1
        assert terminal.echoes and "Traceback" not in terminal.text, terminal.text
    until(lambda: not either.clients())
    assert not server.count("Failed password")


def test_nothing_stays_on_either_side_when_the_terminal_goes_away(either):
    either.serve("jump")
    either.serve("login", client=["ProxyJump jump"])
    with doctor(either) as terminal:
        until((either.account.home / "begun").exists)
        terminal.hang_up()
        until(lambda: terminal.process.poll() is not None and not either.clients() and not either.account.running())


def test_nothing_stays_when_svigil_is_killed_at_a_question(either):
    server = either.serve("login", PASSWORD)
    with doctor(either) as terminal:
        terminal.expect("password:")
    until(lambda: not either.clients())
    assert not server.count("Failed password")
