"""The real cluster of `./lab`, as tests drive it. svigil and every job run as its unprivileged user."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from svigil.tui.cli.commands.agents import DOCUMENTS
from tests.schemas import assert_fits
from tests.waiting import until

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
USER = "labuser"
# Below the ports that the kernel gives to outgoing connections. A lab uses ten.
PORTS = range(21000, 23000, 10)
# What older versions of Slurm lack: the first version that has it, and Slurm's name for it.
FEATURES = {
    "submit_line": ("21.08", "SubmitLine in sacct"),
    "stored_scripts": ("21.08", "AccountingStoreFlags=job_script"),
    "stored_environments": ("21.08", "AccountingStoreFlags=job_env"),
    "full_overlap": ("22.05", "srun --overlap that shares memory and GPUs"),
    "launch_errors": ("22.05", "exit status of its own for a log that cannot be opened"),
    "scrontab": ("24.11", "scrontab in Debian's packages"),
    "rate_limit": ("23.02", "RPC rate limiting (rl_enable)"),
    "made_log_folders": ("23.02", "making of a log's missing folder"),
    "name_at_start": ("24.05", "%x that follows a rename"),
    "several_qos": ("24.11", "list of QOS for one job"),
    "step_log_paths": ("25.05", "StdOut of a step in sacct"),
    "accounted_log_paths": ("24.05", "StdOut in sacct"),
}


def dependencies_python():
    """A Python with svigil's dependencies that the lab's user can run; this one may lie in root's home."""
    return python_with(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])


def python_with(wanted):
    venv = Path("/tmp") / f"svigil-lab-python-{hashlib.sha256(repr(wanted).encode()).hexdigest()[:8]}"
    with FileLock(f"{venv}.lock"):
        if not (venv / "ready").exists():
            install_into(venv, *wanted)
            (venv / "ready").touch()
    return venv / "bin/python"


def install_into(venv, *wanted):
    """Make an environment of the system's Python, which the lab's user can run."""
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-qq", *wanted], check=True
    )


class Lab:
    def __init__(self):
        self.port, self._claim = _claim_ports()
        self.dir = Path(f"/tmp/slurm-lab-{self.port}")
        self.env = {**os.environ, "LAB_PORT": str(self.port)}
        self.ssh_config = self.dir / "client/config"
        self.work = self.dir / "user/work"  # the user's, and empty at the start of each test
        self.state = self.dir / "user/state"
        self.program = self.dir / "bin/svigil"
        self.remote = ["--host", "lab", "--ssh-config", str(self.ssh_config)]
        self.profile = None
        self._spare_ports = cycle(range(self.port + 3000, self.port + 3010))

    def up(self, profile="plain"):
        """A new cluster, with no history. The other profile is "strict", which the file of that name describes."""
        self.profile = None
        self.env["LAB_PROFILE"] = profile
        self.control("down")  # the other profile, or whatever a killed run left
        try:
            self.control("up")
        except AssertionError as error:
            for log in sorted(self.dir.glob("log/s*.log")):  # they go with the lab
                error.add_note(f"{log.name}: {log.read_text()[-1000:]}")
            raise
        self.version = re.search(r"\d\d\.\d\d", self.run("sinfo", "--version"))[0]
        for package in ("backend", "tui", "themes"):
            shutil.copytree(ROOT / package, self.dir / "bin/site/svigil" / package)
        self.program.write_text(
            f"#!{dependencies_python()}\nimport sys\nsys.path.insert(0, '{self.dir}/bin/site')\n"
            "from svigil.tui.__main__ import main\nmain()\n"
        )
        self.program.chmod(0o755)
        subprocess.run(["chown", "-R", USER, self.dir / "bin"], check=True)
        self.profile = profile

    def down(self):
        self.control("down")
        shutil.rmtree(Path(f"~{USER}/scene-{self.port}").expanduser(), ignore_errors=True)
        self._claim.release()

    def reset(self, profile="plain"):
        """No job in the queue, and nothing stored or configured. Accounting may keep the jobs of earlier tests."""
        if profile != self.profile:
            self.up(profile)
        if profile == "strict" and self.has("scrontab"):
            self.admin("scrontab", "-r", "-u", USER, check=False)
        if self.admin("squeue", "--all", "-h"):
            self.admin("scancel", "--user", USER, check=False)
            until(lambda: not self.admin("squeue", "--all", "-h"))
        # A controller that an earlier test restarted refuses trials until it has heard from its nodes again.
        until(lambda: not re.search(r"unknown|\*", self.admin("sinfo", "-ahN", "-o", "%T")), timeout=120)
        subprocess.run(["find", self.dir / "user", "-mindepth", "1", "-delete"], check=False)
        self.run("mkdir", "-p", self.work / "logs", self.dir / "user/config/svigil")

    def clear_history(self):
        """For a test that looks at all of the user's jobs. It takes some seconds."""
        profile = self.profile
        self.up(profile)
        self.reset(profile)

    def has(self, feature):
        """Whether this version of Slurm has one of the FEATURES."""
        since, _ = FEATURES[feature]
        return self.version >= since

    def needs(self, feature):
        """Skip the test on a version of Slurm that lacks one of the FEATURES."""
        if not self.has(feature):
            since, name = FEATURES[feature]
            pytest.skip(f"Slurm {self.version} has no {name}, which came with {since}")

    def first_job_id(self, job):
        """The line of slurm.conf with which a controller that has no jobs gives out that id next."""
        skipped = 1 if self.version == "20.11" else 0
        return f"FirstJobId={int(job) - skipped}"

    def free_port(self):
        """Return a port for a job's server, which neither another lab nor the kernel will give to something else."""
        for port in islice(self._spare_ports, 10):
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port
        raise AssertionError("none of this lab's spare ports is free")

    def which(self, program):
        """The path of one of this version's programs."""
        return self.run("sh", "-c", f"command -v {program}")

    def control(self, *words, check=True, **options):
        """`lab WORDS...`, such as `stop slurmctld`, `cut`, `cert -2h:-1h` or `admin sdiag`."""
        return _output([HERE / "lab", *words], check, env=self.env, **options)

    def pid(self, daemon):
        return int(self.control("pid", daemon))

    def admin(self, *argv, check=True):
        """Run a command as Slurm's administrator, who sees every job and spends none of the user's requests."""
        return self.control("admin", *argv, check=check)

    def requests(self):
        """How many the controller has had from the lab's user."""
        return int(re.search(r"labuser +\( *\d+\) count:(\d+)", self.admin("sdiag"))[1])

    @contextmanager
    def setting(self, name, value):
        """Change a line of slurm.conf for a while, as in `setting("AccountingStoreFlags", "job_script,job_env")`."""
        before = re.search(f"^{name}=.*", (self.dir / "etc/slurm.conf").read_text(), re.MULTILINE)[0]
        self.control("set", f"{name}={value}")
        try:
            yield
        finally:
            self.control("set", before)

    def scene(self, name):
        """The ids that a standard workload submitted."""
        return _output([HERE / "scene", name], True, env=self.env).split()

    def as_user(self, *argv):
        """The command line that runs `argv` as the user, in the work folder."""
        change = ["env", "-C", self.work] if self.work.exists() else []
        return [str(word) for word in ("env", f"LAB_PORT={self.port}", HERE / "lab", "run", *change, *argv)]

    def run(self, *argv, check=True, **options):
        return _output(self.as_user(*argv), check, **options)

    def write(self, name, text):
        """An executable file of the user's, under the work folder unless `name` is absolute."""
        path = self.work / name
        self.run("install", "-D", "-m", "755", "/dev/null", path)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def configure(self, toml):
        self.write(self.dir / "user/config/svigil/config.toml", toml)

    def submit(self, *argv):
        return self.run("sbatch", "--parsable", *argv)

    def states(self, job):
        """The controller's state for each task of a job, by id."""
        lines = self.admin("squeue", "-h", "-r", "--states=all", "-j", job, "-o", "%i %T", check=False).splitlines()
        return dict(line.split() for line in lines)

    def wait_for(self, job, *states, timeout=60):
        """Until every task of the job is in one of the states."""
        until(lambda: (now := set(self.states(job).values())) and now <= set(states), timeout)

    def accounted(self, job):
        """Accounting's state for each task and step of a job, by id."""
        lines = self.run("sacct", "-nP", "-j", job, "-o", "JobID,State").splitlines()
        return {name: state.split()[0] for name, state in (line.split("|") for line in lines)}

    def forget(self, job):
        """Make the controller forget the job's ended tasks, as it does five minutes after their end."""
        with self.setting("MinJobAge", 2):
            until(lambda: set(self.states(job).values()) <= {"PENDING", "RUNNING"}, timeout=120, every=0.5)

    def svigil(self, *argv, timeout=120, input=""):
        """The finished process of `svigil ARGV...` on the login host. Put `*lab.remote` first to go through ssh."""
        command = self.as_user(self.program, *argv)
        if "--ssh-config" in argv:  # the laptop's side, which owns the key
            command = self.as_client(*argv)
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, input=input)

    def client(self, *argv):
        """The finished process of `svigil ARGV...` on a laptop."""
        return subprocess.run(self.as_client(*argv), capture_output=True, text=True, timeout=120, input="")

    def as_client(self, *argv):
        """The command line of svigil on a laptop: no Slurm settings, and a home of its own."""
        home = self.dir / "user/laptop"
        home.mkdir(exist_ok=True)
        variables = [f"HOME={home}", f"XDG_CONFIG_HOME={self.dir}/user/config", "PATH=/usr/bin:/bin", "LANG=C.UTF-8"]
        return [str(w) for w in ("env", "-i", "-C", home, *variables, "TERM=xterm-256color", self.program, *argv)]

    def json(self, *argv):
        end = argv.index("--") if "--" in argv else len(argv)
        result = self.svigil(*argv[:end], "--json", *argv[end:])
        assert result.returncode == 0, result.stderr
        document = json.loads(result.stdout)
        assert_fits(next(word for word in argv if word in DOCUMENTS), document)
        return document

    def cluster(self, config=None, profile=None):
        """A Cluster for this process, whose probe runs on the login host as the user. Close it."""
        link = Link(LocalTransport(self.as_user("/usr/bin/python3")))
        return Cluster(link, config or Config(), profile or Profile())

    def report(self):
        return self.admin("sacct", "-a", "-D", "-S", "now-300", "-o", "JobID,JobName,State,ExitCode", check=False)


def _claim_ports():
    for port in PORTS:
        claim = FileLock(f"/tmp/slurm-lab-{port}.lock")
        try:
            claim.acquire(blocking=False)
        except Timeout:
            continue
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) or Path(f"/tmp/slurm-lab-{port}").exists():
                return port, claim
        claim.release()
    raise RuntimeError("no free ports for a lab")


def _output(argv, check, timeout=180, **options):
    words = [str(word) for word in argv]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout, **options)
    assert not check or result.returncode == 0, f"{words} failed: {result.stderr}"
    return result.stdout.strip()
