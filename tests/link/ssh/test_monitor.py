"""A login's questions in the real monitor."""

import asyncio
from contextlib import asynccontextmanager

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.demo import simulated_cluster
from svigil.backend.link.routes import link_to
from svigil.tui.app import Svigil
from svigil.tui.screens.dialogs.prompt import PromptScreen
from svigil.tui.session import Session
from tests.link.site import run
from tests.tui.driver import User

PASSWORD = "AuthenticationMethods password"


@asynccontextmanager
async def monitor_of(site, size=(80, 24), beside=()):
    profile = Profile(host="login", ssh_config=str(site.config), transport=site.transport)
    site.account.write("bin/scontrol", "#!/bin/sh\necho 'past the login' >&2; exit 1\n")
    site.account.write(".profile", "PATH=~/bin:$PATH\n")
    session = Session(lambda ask: Cluster(link_to(profile, ask), Config(), profile, "login"))
    try:
        async with (app := Svigil([session, *beside], None)).run_test(size=size) as pilot:
            yield User(app, pilot)
    finally:
        for each in (session, *beside):
            await asyncio.to_thread(each.close)


async def test_a_declined_password_is_asked_for_again_on_refresh_and_never_shown(either):
    either.serve("login", PASSWORD)
    async with monitor_of(either) as user:
        await user.sees("password:")
        await user.press("escape")
        await user.sees("got no answer")
        await user.press("R")
        await user.sees("password:")
        await user.type(either.account.password)
        assert either.account.password[-6:] not in user.screen
        await user.press("enter")
        await user.sees("past the login")


async def test_a_login_that_waits_for_an_answer_holds_up_no_other_cluster(site):
    site.serve("login", PASSWORD)
    with simulated_cluster(Config()) as (cluster, simulation):
        other = Session(lambda _: cluster, interval=1, simulation=simulation)
        async with monitor_of(site, (120, 35), [other]) as user:
            await user.sees("login: ssh", "password:", "GPU out of memory")
            await user.press("escape")
            await user.sees("! login: ", "got no answer", "sweep")


async def test_a_fingerprint_can_be_read_and_accepted_on_a_small_screen(site):
    server = site.serve("login", known=False)
    async with monitor_of(site, (60, 15)) as user:
        await user.sees(run("ssh-keygen", "-lf", server.host_key).split()[1], "Are you sure")
        await user.type("yes")
        await user.press("enter")
        await user.sees("past the login")


async def test_a_servers_question_stays_text(site):
    site.serve("login")
    async with monitor_of(site) as user:
        await user.sees("past the login")
        user.app.push_screen(PromptScreen("[/bold]\x1b[2J" + "option\r\n" * 40 + "Passcode [1-3]:", False))
        await user.sees("Passcode [1-3]:")
        user.app.screen.query_one(".long").scroll_home(animate=False)
        await user.sees(r"[/bold]\x1b[2J")
