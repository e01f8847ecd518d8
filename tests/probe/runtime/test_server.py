"""The real probe, on the oldest Python that it supports where one is installed, in the C locale."""

import asyncio
import ctypes
import errno
import os
import shutil
import signal
import subprocess
import sys
from contextlib import aclosing, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend import probe
from svigil.backend.errors import HostError, HostTimeoutError, LinkError
from svigil.backend.link import Lane, Link, LocalTransport, bundle
from svigil.backend.probe.runtime import server, wire
from tests.link.site import processes
from tests.waiting import eventually

MODULES = sorted(f"{file.parent.name}.{file.stem}" for file in Path(probe.__file__).parent.glob("*/[a-z]*.py"))
# Work that goes wrong, shipped with the probe for these tests.
TROUBLE = """
import importlib, os, re, signal
def hang(path): open(path).close()
def spin(): re.match("(a+)+$", "a" * 99 + "b")
def die(): os.kill(os.getpid(), signal.SIGKILL)
def ids(): return {"server": os.getppid(), "worker": os.getpid(), "nice": os.nice(0)}
def load(name): return importlib.import_module("svigil.backend.probe." + name).__name__
def flood():
    while True: yield 0
def shorten_silence(): importlib.import_module("svigil.backend.probe.runtime.wire").SILENCE_LIMIT = 1
"""


def oldest_python():
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [*pyenv.glob("versions/3.6.*/bin/python"), shutil.which("python3.6"), "/usr/libexec/platform-python"]
    for python in filter(None, found):
        if os.access(python, os.X_OK) and b" 3.6." in subprocess.run([python, "-V"], capture_output=True).stdout:
            return str(python)
    return None


@pytest.fixture(scope="module", params=["3.6", "current"])
def python(request):
    return sys.executable if request.param == "current" else oldest_python() or pytest.skip("no Python 3.6 here")


@pytest.fixture
async def link(python, monkeypatch):
    sources = bundle.sources() | {f"{probe.__name__}.trouble": TROUBLE}
    monkeypatch.setattr(bundle, "sources", lambda: sources)
    link = Link(LocalTransport(["env", "LC_ALL=C", python]))
    yield link
    await link.close()


@pytest.fixture
def fifo(tmp_path):
    """Opening it blocks, as on a filesystem that hangs."""
    os.mkfifo(tmp_path / "fifo")
    return str(tmp_path / "fifo")


async def server_of(link):
    return (await link.call("trouble.ids"))["server"]


def family(root):
    """The live descendants of a process, and itself."""
    table, found = processes(), {root}
    while more := {pid for pid, parent, *_ in table if parent in found} - found:
        found |= more
    return found & {pid for pid, *_ in table}


async def gone(pids):
    await eventually(lambda: not pids & {pid for pid, *_ in processes()})


async def busy(link, fifo):
    """Start a hung read, a runaway pattern and a command with children. Gives the requests and every process."""
    root = await server_of(link)
    work = [
        link.call("trouble.hang", within=600, path=fifo),
        link.call("trouble.spin", within=600),
        link.run(["sh", "-c", "sleep 600 & sleep 600; :"], 600),
    ]
    requests = asyncio.gather(*work, return_exceptions=True)
    return requests, await eventually(lambda: len(pids := family(root)) >= 7 and pids)


async def test_every_module_loads(link):
    for name in MODULES:
        assert await link.call("trouble.load", name=name) == f"{probe.__name__}.{name}"


def test_a_node_gets_what_its_function_imports_and_no_more():
    needed = bundle.needed_by(f"{probe.__name__}.node.process_list")
    names = {name.removeprefix(f"{probe.__name__}.") for name in needed}
    assert names == {"node.process_list", "node.ranks", "node.processes", "runtime.wire"}


async def test_a_login_shells_environment_is_adopted(python, monkeypatch, tmp_path):
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setenv("HOME", str(tmp_path))
    link = Link(LocalTransport(["env", "LC_ALL=C", python]), setup="export\xa0PLACE='Zürich\n=x'")
    try:
        assert (await link.run(["printenv", "PLACE"])).stdout == "Zürich\n=x\n"
    finally:
        await link.close()


@pytest.mark.parametrize("word", ["größe-数据 $(x) 'q' \n", "latin-\udce9\udcff"], ids=["non-ASCII", "non-UTF-8"])
async def test_any_text_survives_as_argument_input_variable_and_folder(link, word, tmp_path):
    os.mkdir(os.fsencode(tmp_path) + b"/" + wire.raw(word))
    folder = f"{tmp_path}/{word}"
    script = 'printf "%s|%s|%s|" "$1" "$WORD" "$(pwd -P; echo .)"; cat'
    output = await link.run(["sh", "-c", script, "sh", word], stdin=word, env={"WORD": word}, cwd=folder)
    assert output.stdout == f"{word}|{word}|{folder}\n.|{word}"
    assert (await link.run([f"{folder}/none"])).stderr == f"{folder}/none: No such file or directory"


async def test_a_failure_keeps_its_errno_and_its_path(link):
    with pytest.raises(HostError, match="/no/süch: No such file") as caught:
        await link.call("host.files.read", path="/no/süch", start=0, length=1)
    assert caught.value.errno == errno.ENOENT


async def test_megabytes_go_both_ways(link):
    text = os.urandom(1 << 20).hex()
    assert (await link.run(["cat"], stdin=text)).stdout == text


async def test_file_work_yields_to_commands(link):
    files, command = [await link.call("trouble.ids", lane) for lane in (Lane.FILES, Lane.COMMAND)]
    assert files["nice"] == min(19, command["nice"] + 10)


async def test_hung_and_runaway_work_delays_neither_a_command_nor_other_files(link, fifo):
    requests, _ = await busy(link, fifo)
    assert (await link.run(["echo", "cancelled"], lane=Lane.COMMIT)).stdout == "cancelled\n"
    assert (await link.call("host.files.read", path=__file__, start=0, length=3))["data"] == b'"""'
    assert not requests.done()


async def test_a_worker_that_floods_does_not_starve_a_command(link):
    async with aclosing(link.items("trouble.flood")) as flood:
        await anext(flood)
        assert (await link.run(["echo", "heard"], 20)).stdout == "heard\n"


async def test_a_hung_read_times_out_and_its_worker_is_ended(link, fifo):
    worker = (await link.call("trouble.ids"))["worker"]
    with pytest.raises(HostTimeoutError, match="filesystem did not answer"):
        await link.call("trouble.hang", within=0.2, path=fifo)
    await gone({worker})
    assert (await link.call("trouble.ids"))["worker"] != worker


async def test_many_requests_given_up_at_once_do_not_count_as_a_hung_filesystem(link, fifo):
    root = await server_of(link)
    reads = asyncio.gather(*(link.call("trouble.hang", within=600, path=fifo) for _ in range(20)))
    await eventually(lambda: len(family(root)) > 20)
    reads.cancel()
    await asyncio.wait([reads])
    assert await server_of(link) == root


async def test_no_more_workers_are_started_while_many_cannot_be_ended(link, fifo):
    """A tracer keeps a killed process from being collected, as a dead filesystem does."""
    root, held, seize = await server_of(link), set(), 0x4206
    reads = asyncio.gather(*(link.call("trouble.hang", within=600, path=fifo) for _ in range(server.STUCK_LIMIT)))
    try:
        for pid in await eventually(lambda: len(pids := family(root) - {root}) == server.STUCK_LIMIT and pids):
            if sys.platform != "linux" or ctypes.CDLL(None).ptrace(seize, pid, None, None):
                pytest.skip("processes cannot be traced here")
            held.add(pid)
        reads.cancel()

        async def refused():
            return "not answering" in str(await asyncio.gather(server_of(link), return_exceptions=True))

        await eventually(refused, every=0.3)
        assert (await link.run(["echo", "cancelled"], lane=Lane.COMMIT)).stdout == "cancelled\n"
    finally:
        reads.cancel()
        for pid in held:
            os.kill(pid, signal.SIGKILL)
            while os.WIFSTOPPED(os.waitpid(pid, 0)[1]):
                pass
    assert await server_of(link) == root


async def test_a_command_that_takes_too_long_is_ended_with_its_children(link, tmp_path):
    for timeout in (0.3, 3, 30):  # until the machine is quick enough to start the child
        output = await link.run(["sh", "-c", "sleep 600 & echo $! >pid; wait"], timeout, cwd=str(tmp_path))
        if (tmp_path / "pid").exists() and (child := (tmp_path / "pid").read_text()):
            break
    assert output.status is None
    await gone({int(child)})


async def test_a_killed_worker_fails_only_its_own_request(link):
    root = await server_of(link)
    with pytest.raises(HostError, match="was killed"):
        await link.call("trouble.die")
    assert await server_of(link) == root


async def test_leaving_a_stream_ends_its_command(link):
    async with aclosing(link.items("host.commands.stream", argv=["sh", "-c", "echo $$; exec sleep 600"])) as pieces:
        pid = int(await anext(pieces))
    await gone({pid})


@pytest.mark.parametrize("end", ["closed", signal.SIGHUP, signal.SIGTERM, signal.SIGKILL], ids=str)
async def test_nothing_is_left_behind(link, fifo, end):
    root = await server_of(link)
    requests, pids = await busy(link, fifo)
    try:
        await link.close() if end == "closed" else os.kill(root, end)
        assert all(isinstance(outcome, LinkError) for outcome in await requests)
        await eventually(lambda: not pids & {pid for pid, *_ in processes()}, 20)
    finally:
        for pid in pids & {pid for pid, *_ in processes()}:
            os.kill(pid, signal.SIGKILL)


async def test_the_probe_leaves_when_its_client_falls_silent(link):
    pids = family(await server_of(link))
    await link.call("trouble.shorten_silence", wire.SETUP)
    with suppress(LinkError):
        await server_of(link)  # the last frame, from which the silence counts
    await gone(pids)


async def test_an_action_is_finished_after_the_channel_closes(link, tmp_path):
    script = "touch begun; until [ -e go ]; do sleep 0.05; done; echo lost; touch done"
    action = asyncio.create_task(link.run(["sh", "-c", script], 600, Lane.COMMIT, cwd=str(tmp_path)))
    await eventually((tmp_path / "begun").exists)
    pids = {pid for pid, _, _, command in processes() if command.endswith(script)} | family(await server_of(link))
    await link.close()
    with pytest.raises(LinkError):
        await action
    (tmp_path / "go").touch()
    await eventually((tmp_path / "done").exists)
    await gone(pids)


TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.characters(min_codepoint=0xDC80, max_codepoint=0xDCFF))
VALUES = st.recursive(
    st.none() | st.integers() | st.binary() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT.filter(lambda key: key != "\0"), inner),
    max_leaves=8,
)


@given(VALUES)
def test_a_frame_carries_any_value(value):
    frame = wire.pack(7, wire.ITEM, value)
    body = frame[wire.HEADER.size :]
    assert wire.HEADER.unpack_from(frame) == (7, wire.ITEM, len(body)) and wire.unpack(body) == value
