"""`svigil open` and `b` on the real cluster. Every server listens on loopback only."""

import json
import os
import re
import shlex
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest

from svigil.backend.cluster import Cluster
from svigil.backend.config import Config, Profile
from svigil.backend.link import Link, LocalTransport
from tests.forward.opened import (
    fetch,
    jupyter,
    nodes_connected_to,
    opened,
    processes,
    relay_processes,
    relay_steps,
)
from tests.jobs import python, submit, tasks_of
from tests.tui.driver import monitor
from tests.waiting import eventually, until

NOTEBOOK = """
    import json, sys, urllib.request, websocket

    place, token = input().split()
    request = urllib.request.Request(f"http://{place}/api/kernels?token={token}", b"{}")
    kernel = json.load(urllib.request.urlopen(request))["id"]
    channels = websocket.create_connection(f"ws://{place}/api/kernels/{kernel}/channels?token={token}", timeout=60)
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "username": "", "version": "5.3"}
    content = {"code": "import os; print(os.environ['SLURM_JOB_ID'])", "silent": False}
    message = {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
    channels.send(json.dumps(message))
    while (reply := json.loads(channels.recv()))["msg_type"] != "stream":
        pass
    print(reply["content"]["text"])
"""
# It says whatever it is told to, serves the job's folder, and ends well when the file `stop` appears.
SERVER = """
    import http.server, os, signal, sys

    signal.signal(signal.SIGUSR1, lambda *_: open("warned", "w").close())
    server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler)
    server.timeout = 0.1
    print(*sys.argv[2:], flush=True)
    while not os.path.exists("stop"):
        server.handle_request()
"""


@pytest.fixture
def lab(lab):
    lab.needs("full_overlap")
    python(lab, "server.py", SERVER)
    return lab


def status_url(url):
    """Return the address of a page of Jupyter's that needs the token."""
    return urlsplit(url)._replace(path="/api/status").geturl()


def answers(url):
    with suppress(OSError):
        return fetch(url).status == 200
    return False


def is_refused(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize(("transport", "client"), [("auto", "asyncssh"), ("ssh", "the system's ssh")])
def test_a_notebook_is_reached_from_a_laptop_outlasts_a_cut_and_ends_with_its_job(lab, servers, transport, client):
    lab.configure(f'[clusters.lab]\nhost = "lab"\ntransport = "{transport}"')
    job = jupyter(lab, servers)
    logins = (lab.dir / "log/sshd-login.log").read_text().count("Accepted publickey")
    with opened(lab, "--debug", *lab.remote, "open", job, "--json") as forward:
        found = forward.document()
        place = f"127.0.0.1:{found['local_port']}"
        token = re.fullmatch(rf"http://{place}/\?token=(\w{{48}})", found["url"])[1]
        assert (found["service"]["kind"], found["socket"]) == ("Jupyter", None)
        assert found["local_port"] != found["service"]["port"]  # here Jupyter itself has that one
        assert b"Jupyter Server" in fetch(found["url"]).read()
        with pytest.raises(HTTPError, match="403"):
            fetch(f"http://{place}/api/status")
        with ThreadPoolExecutor(20) as browser:
            assert all(browser.map(answers, [status_url(found["url"])] * 60))
        notebook = [servers, python(lab, "notebook.py", NOTEBOOK)]
        assert lab.run(*notebook, input=f"{place} {token}") == job
        assert until(lambda: relay_steps(lab, job)) == [["RUNNING", "0:0", found["service"]["node"]]]
        assert (lab.dir / "log/sshd-login.log").read_text().count("Accepted publickey") == logins + 1
        assert not any(token in command + environment for command, environment in processes().values())

        lab.control("cut")
        forward.says("Reconnecting")
        assert fetch(status_url(found["url"])).status == 200  # it is kept waiting, and not refused
        until(lambda: [step[:2] for step in relay_steps(lab, job)] == [["COMPLETED", "0:0"], ["RUNNING", "0:0"]])

        lab.run("scancel", job)
        assert forward.process.wait(60) == 0, forward.said
        assert f"{job} has ended (CANCELLED)" in forward.said and len(forward.printed) == 1
    assert is_refused(found["local_port"])
    until(lambda: not relay_processes(lab))
    kept = [path for folder in (lab.state, lab.dir / "user/laptop") for path in folder.rglob("*") if path.is_file()]
    assert f"by {client}" in next(path for path in kept if path.name == "debug.log").read_text()
    assert token not in forward.said + "".join(path.read_text(errors="replace") for path in kept)


@contextmanager
def login_host_that_forwards_to(lab, path):
    """The lab's sshd forwards only to what its config lists."""
    config = lab.dir / "etc/sshd-login.conf"
    usual = config.read_text()

    def restart_with(text):
        config.write_text(text)
        lab.control("stop", "sshd-login")
        lab.control("start", "sshd-login")
        until(lambda: not is_refused(lab.port + 7))

    restart_with(usual.replace("PermitOpen ", f"PermitOpen [{path}]:* "))
    try:
        yield
    finally:
        restart_with(usual)


def test_on_a_login_host_the_ssh_line_leads_to_a_private_socket_and_a_kill_leaves_nothing(lab, servers, tmp_path):
    # Jupyter takes another address of loopback, and so leaves the usual one to the ssh line.
    job = jupyter(lab, servers, address="127.0.0.2")
    with opened(lab, "open", job) as forward:
        ssh, *words = shlex.split(forward.line(0))
        url = forward.line(1)
        path = Path(words[2].split(":")[2])
        assert words[3] == f"labuser@{socket.gethostname()}" and is_refused(urlsplit(url).port)
        assert path.is_socket() and stat.S_IMODE(path.parent.stat().st_mode) == 0o700
        assert path.parent.owner() == "labuser"

        config = (lab.dir / "client/config_cluster").read_text().replace("%n", "lab")
        (tmp_path / "config").write_text(config.replace("Host lab ", f"Host {socket.gethostname()} "))
        with login_host_that_forwards_to(lab, path), subprocess.Popen([ssh, "-F", tmp_path / "config", *words]) as line:
            try:
                until(lambda: answers(status_url(url)))
            finally:
                line.terminate()

        forward.process.kill()
        until(lambda: not path.exists() and not relay_processes(lab))
    until(lambda: [step[:2] for step in relay_steps(lab, job)] == [["COMPLETED", "0:0"]])
    assert lab.states(job) == {job: "RUNNING"}


def test_a_log_that_names_another_host_leads_only_to_the_jobs_own_node(lab):
    port = lab.free_port()
    said = f"[I 10:00:00 ServerApp] http://127.0.0.3:{port}/server.py?token=abc"
    job = submit(lab, f"python3 server.py {port} {shlex.quote(said)}", "--nodelist=node3")
    with socket.create_server(("127.0.0.3", port)) as elsewhere, opened(lab, *lab.remote, "open", job) as forward:
        url = urlsplit(forward.line())
        assert (url.hostname, url.query) == ("127.0.0.1", "token=abc") and b"http.server" in fetch(url.geturl()).read()
        with socket.create_connection((url.hostname, url.port)):
            assert until(lambda: nodes_connected_to(lab, port)) == {"node3"}
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()

        # The job ends by itself with the step still in it, and nothing shows that there was one.
        lab.write("stop", "")
        assert forward.process.wait(60) == 0, forward.said
    until(lambda: lab.accounted(job)[job] == "COMPLETED")
    assert lab.admin("sacct", "-nPX", "-j", job, "-o", "ExitCode,DerivedExitCode") == "0:0|0:0"
    assert {name: task["outcome"] for name, task in tasks_of(lab, job).items()} == {job: "succeeded"}
    assert "svigil" not in (lab.work / f"slurm-{job}.out").read_text()


def test_a_server_on_the_second_node_carries_large_files_and_outlasts_a_signal_and_a_requeue(lab):
    port = lab.free_port()
    data = os.urandom(8 << 20)
    lab.write("weights", data)
    server = f"python3 server.py {port} Listening on http://node2:{port}/"
    job = submit(lab, f"srun -N1 -n1 -w node2 {server}", "-N2", "--nodelist=node[1-2]", "--gres=gpu:1")
    with opened(lab, *lab.remote, "open", job) as forward:
        url = forward.line()
        assert fetch(f"{url}weights").read() == data
        with socket.create_connection(("127.0.0.1", urlsplit(url).port)):
            assert until(lambda: nodes_connected_to(lab, port)) == {"node2"}
        lab.run("scancel", "--signal=USR1", job)
        until((lab.work / "warned").exists)
        assert answers(url) and "Asking Slurm" not in forward.said

        forward.says("Forwarding")
        lab.run("scontrol", "requeue", job)
        forward.says(f"Waiting for job {job} to start")
        lab.run("scontrol", "update", f"JobId={job}", "StartTime=now")
        assert answers(url) and forward.printed == [url], forward.said

        forward.process.send_signal(signal.SIGINT)
        assert forward.process.wait(60) == 130
    until(lambda: not relay_processes(lab))


def test_what_cannot_be_opened_is_refused_with_the_reason(lab):
    def refusal(*argv):
        result = lab.svigil(*argv, "--json")
        assert result.returncode == 1, result.stderr
        return " ".join(filter(None, json.loads(result.stdout)["error"].values()))

    ended = lab.submit("--wrap", "exit 3")
    array = lab.submit("--hold", "--array=4-6", "--wrap", "true")
    running = lab.submit("--wrap", "sleep 600")
    assert "read-only" in refusal("--read-only", "open", running)
    assert f"Name one, as in {array}_4" in refusal("open", array)
    lab.wait_for(ended, "FAILED")
    assert "has ended (FAILED), so it has no server" in refusal("open", ended)
    with socket.create_server(("127.0.0.1", 0)) as roots:
        assert "Another user's program" in refusal("open", running, "--port", str(roots.getsockname()[1]))


async def test_a_site_that_refuses_the_step_is_asked_three_times_and_then_quoted(lab):
    job = lab.submit("--wrap", "sleep 600")
    lab.wait_for(job, "RUNNING")
    srun = lab.write("srun", "#!/bin/sh\necho >>$0.tries\necho 'srun: error: Steps are not allowed' >&2")
    link = Link(LocalTransport(lab.as_user("/usr/bin/python3")), {"srun": [str(srun)]})
    async with monitor(lambda: Cluster(link, Config(), Profile()), job) as user:
        await user.sees("wrap")
        await user.press("b", "p", "1", "enter")
        await user.sees("keeps ending: Steps are not allowed", f"--jobid={job}", timeout=30)
    assert (lab.work / "srun.tries").read_text() == "\n" * 3


async def test_the_key_waits_for_the_job_and_its_server_and_keeps_it_open_behind_the_monitor(lab):
    port = lab.free_port()
    said = f"[I 10:00:00 ServerApp] http://localhost:{port}/?token=5e1c0f9a77b3d2e4"
    script = f"until [ -e go ]; do sleep 0.1; done\npython3 server.py {port} {shlex.quote(said)}"
    job = submit(lab, script, "--hold")
    async with monitor(lab.cluster, job) as user:
        await user.sees("job.sh")
        assert "open server" not in user.screen
        await user.press("b")
        await user.sees(f"Waiting for job {job} to start: held")
        lab.run("scontrol", "release", job)
        await user.sees("to announce a server", "press p")
        await user.press("p", *str(port), "enter")
        await user.sees("Waiting for a server to listen on node")
        await user.press("escape")
        lab.write("go", "")
        await user.sees("Press b on it", "b open server")

        await user.press("b")
        await user.sees(url := f"http://127.0.0.1:{port}/?token=5e1c0f9a77b3d2e4", "ssh -N -L")
        await user.press("y")
        assert user.app.clipboard == url
        await user.press("s")
        path = Path(user.app.clipboard.split()[3].split(":")[2])
        assert path.is_socket() and len(relay_steps(lab, job)) <= 1

        await user.press("x")
        await eventually(lambda: not path.exists() and not relay_processes(lab))
        await user.press("b")
        await user.sees(url)
        lab.write("stop", "")
        await user.sees(f"{job} has ended (COMPLETED)")
