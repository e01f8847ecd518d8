"""Whatever the account's shell and its start-up files do."""

import pytest

from svigil.backend.errors import LinkError
from tests.link.site import whoami
from tests.waiting import eventually

# The files read by every shell and by a login shell, and how it extends the PATH.
SHELLS = {
    "bash": (".bashrc", ".bash_profile", "export PATH={}:$PATH"),
    "tcsh": (".cshrc", ".login", "setenv PATH {}:$PATH"),
    "fish": (".config/fish/config.fish", ".config/fish/conf.d/login.fish", "status is-login; and set -x PATH {} $PATH"),
}


def install(account, folder):
    return account.write(f"{folder}/{folder}-tool", "#!/bin/sh\necho found\n").parent


async def finds(link, folder):
    return (await link.run([f"{folder}-tool"])).stdout == "found\n"


@pytest.mark.parametrize("shell", SHELLS)
async def test_commands_are_found_as_in_a_login_shell_after_the_set_up_line(site, shell):
    always, on_login, extend = SHELLS[shell]
    site.account.use_shell(shell)
    site.account.write(".local/share/fish/generated_completions/none", "")  # or fish sets out to make them
    site.account.write(always, "echo 'Welcome! $HOME is 97% full'\n")
    site.account.write(on_login, "echo message of the day\n" + extend.format(install(site.account, "login")) + "\n")
    site.serve("login")
    link = site.link(setup=extend.format(install(site.account, "module")))
    assert await finds(link, "login") and await finds(link, "module")


async def test_banners_and_a_slow_and_noisy_bashrc_are_ignored(either):
    banner = either.account.write("banner", "Authorised users only\n" * 100)
    noise = "sleep 0.3; head -c 3000000 /dev/urandom; head -c 3000000 /dev/urandom >&2; printf 'no newline'\n"
    either.account.write(".bashrc", noise)
    either.account.write(".bash_profile", noise)
    either.serve("login", f"Banner {banner}")
    assert await whoami(either.link()) == either.account.name


async def test_the_state_folder_is_the_one_that_a_login_shell_has(site):
    site.account.write(".profile", "export XDG_STATE_HOME=/scratch/state\nexec /bin/sh\n")
    site.serve("login")
    assert (await site.link().host()).state_home == "/scratch/state"


async def test_a_login_shell_that_fails_leaves_the_plain_environment(site):
    site.account.write(".bashrc", f"PATH={install(site.account, 'plain')}:$PATH\n")
    site.account.write(".bash_profile", "exit 1\n")
    site.serve("login")
    assert await finds(site.link(), "plain")


async def test_what_the_login_shell_starts_in_the_background_does_not_stay(site):
    site.account.write(".bash_profile", "sleep 600 &\n")
    site.serve("login")
    await (link := site.link()).host()
    await link.close()
    await eventually(lambda: not site.account.running())


async def test_a_failing_set_up_line_is_named_with_its_error(site):
    site.serve("login")
    with pytest.raises(LinkError, match=r"`modul load slurm` failed: .*modul: command not found\. Mend `setup`"):
        await site.link(setup="modul load slurm").host()


async def test_python_may_be_at_a_path_of_the_users_choice(site):
    site.account.write("my env's/python", '#!/bin/sh\nCHOSEN=yes exec /usr/bin/python3 "$@"\n')
    site.serve("login")
    assert (await site.link(python="~/my env's/python").run(["printenv", "CHOSEN"])).stdout == "yes\n"


async def test_a_host_without_python_names_the_config_key(either):
    either.serve("login")
    with pytest.raises(LinkError, match=r"login has no Python 3\.6 or later at /opt/none\. .*`python`"):
        await either.link(python="/opt/none").host()


async def test_a_shell_that_turns_the_user_away_is_quoted(either):
    either.account.write(".bashrc", "echo 'Down for maintenance until noon' >&2; exit 1\n")
    either.serve("login")
    with pytest.raises(LinkError, match="did not start on login: Down for maintenance until noon"):
        await either.link().host()


async def test_output_from_the_background_breaks_the_link_instead_of_becoming_data(site):
    site.account.write(".bashrc", "(until [ -e go ]; do sleep 0.05; done; echo 'You have new mail') &\n")
    site.serve("login")
    with pytest.raises(LinkError, match="printing into svigil's link"):
        await site.link().run(["sh", "-c", "touch go; sleep 60"])
