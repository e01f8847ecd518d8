"""ssh as a site has it: real sshds on loopback, an account of their own, and the laptop's config."""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from svigil.backend.config import Profile
from svigil.backend.link.routes import link_to
from tests.waiting import until


def run(*argv, **options):
    result = subprocess.run([str(word) for word in argv], capture_output=True, text=True, timeout=60, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def processes():
    """The id, parent, owner and command line of each live process."""
    rows = (line.split(None, 4) for line in run("ps", "-eww", "-o", "pid=,ppid=,user:32=,stat=,args=").splitlines())
    return [(int(pid), int(parent), user, command) for pid, parent, user, state, command in rows if state[0] != "Z"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Account:
    def __init__(self):
        self.name, self.password = f"svigil-{secrets.token_hex(4)}", secrets.token_hex(16)
        self.home = Path(tempfile.mkdtemp(prefix="svigil-home-", dir="/tmp"))
        self.shell = "/bin/bash"
        # An id that no earlier account has had, so that every process with it is this one's.
        uid = 100_000 + os.getpid()
        run(
            "useradd",
            "-l",
            "-M",
            "-N",
            "-u",
            uid,
            "-K",
            "SUB_UID_COUNT=0",
            "-K",
            "SUB_GID_COUNT=0",
            "-d",
            self.home,
            "-s",
            self.shell,
            self.name,
        )
        run("chpasswd", input=f"{self.name}:{self.password}")
        shutil.chown(self.home, self.name)

    def use_shell(self, name):
        if (shell := shutil.which(name, path="/bin:/usr/bin")) != self.shell:
            run("usermod", "-s", shell, self.name)
            self.shell = shell

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        run("chown", "-R", self.name, self.home)
        return path

    def running(self):
        return [command for _, _, user, command in processes() if user == self.name]

    def remove(self):
        run("userdel", "-f", self.name)
        shutil.rmtree(self.home)


class Sshd:
    def __init__(self, site, name, settings):
        self.port, self.log = free_port(), site.folder / f"{name}.log"
        self.host_key = site.key(f"{name}-host")
        self._config = site.folder / f"{name}.conf"
        self._config.write_text(
            "\n".join(settings) + f"\nListenAddress 127.0.0.1:{self.port}\nHostKey {self.host_key}\nPidFile none\n"
            f"AllowUsers {site.account.name}\nStrictModes no\nLogLevel VERBOSE\nAuthenticationMethods publickey\n"
            f"TrustedUserCAKeys {site.authority}.pub\nPermitOpen 127.0.0.1:*\nSubsystem sftp internal-sftp\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        self.start()

    def start(self):
        os.makedirs("/run/sshd", exist_ok=True)
        self.log.write_text("")
        self._process = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", self._config, "-E", self.log])
        until(lambda: self.count("Server listening"), every=0.01)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def count(self, words):
        return self.log.read_text().count(words)

    @property
    def connections(self):
        return self.count("Connection from")


class Person:
    """Answers questions in turn, and declines when out of answers. `...` is for walking away."""

    def __init__(self, *answers):
        self.answers, self.questions, self.withdrawn = list(answers), [], 0

    async def __call__(self, question, secret):
        self.questions.append((question, secret))
        answer = self.answers.pop(0) if self.answers else None
        if answer is ...:
            try:
                await asyncio.Future()
            finally:
                self.withdrawn += 1
        return answer


class Site:
    def __init__(self, account):
        self.account = account
        self.folder = Path(tempfile.mkdtemp(prefix="site-", dir="/tmp"))  # short enough for sockets
        self.config, self.known_hosts = self.folder / "config", self.folder / "known_hosts"
        self.authority, self.identity = self.key("authority"), self.key("id")
        self.transport = "auto"
        self._servers, self._links, self._blocks = [], [], []
        account.use_shell("bash")
        run("find", account.home, "-mindepth", "1", "-delete")
        self.authorise(self.identity)

    def key(self, name, *flags, passphrase=""):
        run("ssh-keygen", "-q", "-t", "ed25519", "-a", "1", *flags, "-N", passphrase, "-f", self.folder / name)
        return self.folder / name

    def authorise(self, key):
        self.account.write(".ssh/authorized_keys", Path(f"{key}.pub").read_text() if key else "")

    def certify(self, validity):
        """From now on, only a certificate lets the user in."""
        self.authorise(None)
        run(
            "ssh-keygen",
            "-s",
            self.authority,
            "-I",
            "test",
            "-n",
            self.account.name,
            "-V",
            validity,
            f"{self.identity}.pub",
        )

    def serve(self, alias, *settings, client=(), known=True):
        """A host with these lines in its sshd_config, and those of `client` in its alias's block."""
        self._servers.append(server := Sshd(self, alias, settings))
        if known:
            self.know(f"[127.0.0.1]:{server.port}", server.host_key)
        self.configure(f"Host {alias}", *client, f"Port {server.port}")
        return server

    def know(self, name, key):
        with self.known_hosts.open("a") as file:
            file.write(f"{name} {Path(f'{key}.pub').read_text()}")

    def configure(self, *lines):
        self._blocks += lines
        everywhere = [
            "Host *",
            "HostName 127.0.0.1",
            f"User {self.account.name}",
            f"IdentityFile {self.identity}",
            "IdentityAgent none",
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile none",
        ]
        self.config.write_text("\n".join([*self._blocks, *everywhere, ""]))

    def link(self, alias="login", person=None, **settings):
        profile = Profile(host=alias, ssh_config=str(self.config), **{"transport": self.transport, **settings})
        self._links.append(link := link_to(profile, person))
        return link

    def clients(self):
        """The ssh processes that use this site's config."""
        return [command for *_, command in processes() if str(self.config) in command]

    async def close(self):
        for link in self._links:
            await link.close()
        for server in self._servers:
            server.stop()
        shutil.rmtree(self.folder)


class Wire:
    """A loopback proxy in front of a server, which can be cut, or made to swallow what it carries."""

    def __init__(self, server):
        self._server, self._ends, self._swallowing = server, [], set()
        self.swallow_new = False

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self.cut()

    def cut(self):
        for end in self._ends:
            end.transport.abort()

    def black_hole(self):
        self._swallowing.update(self._ends)

    async def _carry(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._server.port)
        self._ends += [writer, far_writer]
        if self.swallow_new:
            self.black_hole()
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if writer not in self._swallowing:
                    writer.write(data)
        if writer not in self._swallowing:
            writer.close()


async def whoami(link):
    return (await link.run(["id", "-un"])).stdout.strip()
