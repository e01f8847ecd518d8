"""Hands each request to a worker process and relays the answers.

This process never touches a file or runs a command, so nothing that hangs can delay another request.
A request names a function of the probe. A generator's items are sent as they come.
"""

import fcntl
import importlib
import os
import select
import signal
import socket
import time
import types
from contextlib import suppress
from typing import Dict, Iterator, List, Optional, Tuple

from svigil.backend.probe.runtime import wire

STUCK_LIMIT = 8  # killed workers that a hung filesystem may hold before no more are started
STUCK_AFTER = 3  # seconds; on a busy host, any process can take a while to die
Frame = Tuple[int, int, bytes]


def read_exactly(fd: int, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        chunk = os.read(fd, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return bytes(data)


def read_frame(fd: int) -> Frame:
    number, kind, size = wire.HEADER.unpack(read_exactly(fd, wire.HEADER.size))
    return number, kind, read_exactly(fd, size)


def write(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


def relay(fd: int, frame: Frame) -> None:
    write(fd, wire.HEADER.pack(frame[0], frame[1], len(frame[2])) + frame[2])


def failure(number: int, message: str, errno: Optional[int] = None) -> bytes:
    return wire.pack(number, wire.ERROR, [message, errno])


def answer(number: int, body: bytes) -> Iterator[bytes]:
    try:
        name, arguments = wire.unpack(body)
        module, function = name.rsplit(".", 1)
        result = getattr(importlib.import_module("svigil.backend.probe." + module), function)(**arguments)
        if isinstance(result, types.GeneratorType):
            for item in result:
                yield wire.pack(number, wire.ITEM, item)
            result = None
        yield wire.pack(number, wire.RESULT, result)
    except OSError as error:
        path = wire.unraw(error.filename) if isinstance(error.filename, bytes) else error.filename
        yield failure(number, "{}: {}".format(path, error.strerror) if path else str(error), error.errno)
    except Exception as error:
        yield failure(number, "{}: {}".format(type(error).__name__, error))


def work(channel: int, kind: int) -> None:
    """A worker's life. Its channel is its standard input, where a long task can notice the end of the link."""
    os.setsid()
    for number in (signal.SIGTERM, signal.SIGALRM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(channel, 0)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.closerange(3, 1024)
    if kind == wire.FILES:
        os.nice(10)
    if kind != wire.COMMIT:  # even if the server is killed outright, and cannot end it
        signal.signal(signal.SIGIO, end_if_deserted)
        fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    try:
        while True:
            request, _, body = read_frame(0)
            for frame in answer(request, body):
                try:
                    write(0, frame)
                except OSError:
                    if kind != wire.COMMIT:
                        raise
    finally:
        if kind != wire.COMMIT:
            end_if_deserted()


def end_if_deserted(*_: object) -> None:
    """Once a worker's channel has closed, it ends with all that it started."""
    channel = select.poll()
    channel.register(0, select.POLLHUP)
    if channel.poll(0):
        os.killpg(0, signal.SIGTERM)


class Worker:
    def __init__(self, kind: int) -> None:
        self.kind = kind
        self.began_at = 0.0
        self.worked = 0.0  # seconds
        self.request: Optional[int] = None
        ours, theirs = (end.detach() for end in socket.socketpair())
        self.fd = ours
        try:
            self.pid = os.fork()
            if not self.pid:
                try:
                    work(theirs, kind)
                finally:
                    os._exit(0)
        except OSError:
            os.close(ours)
            raise
        finally:
            os.close(theirs)

    def dismiss(self) -> None:
        """An idle worker leaves when its channel closes. A busy one is ended with all that it started."""
        os.close(self.fd)
        if self.request is not None and self.kind != wire.COMMIT:
            for number in (signal.SIGKILL if self.kind == wire.FILES else signal.SIGTERM, signal.SIGCONT):
                for pid in (self.pid, -self.pid):  # it may not have a group of its own yet
                    with suppress(OSError):
                        os.kill(pid, number)


class Server:
    def __init__(self) -> None:
        self.workers: Dict[int, Worker] = {}
        self.leaving: Dict[Worker, float] = {}  # since when

    def serve(self) -> None:
        while True:
            ready: List[int] = select.select([0, *self.workers], [], [])[0]
            self.leaving = {w: since for w, since in self.leaving.items() if not os.waitpid(w.pid, os.WNOHANG)[0]}
            # One at a time, since handling a frame can close a descriptor and reuse its number.
            if ready[0] == 0:
                signal.alarm(wire.SILENCE_LIMIT)
                self.accept(read_frame(0))
            else:
                worker = self.workers[ready[0]] = self.workers.pop(ready[0])  # to the back, so that all get a turn
                self.collect(worker)

    def accept(self, frame: Frame) -> None:
        number, kind, body = frame
        if kind == wire.PING:
            write(1, wire.pack(number, wire.RESULT))
        elif kind == wire.SETUP:
            write(1, b"".join(answer(number, body)))
        elif kind == wire.CANCEL:
            for worker in [worker for worker in self.workers.values() if worker.request == number]:
                self.dismiss(worker)
        elif kind == wire.FEED:
            for worker in self.workers.values():
                if worker.request == number:
                    with suppress(OSError):
                        relay(worker.fd, frame)
        elif kind == wire.FILES and self.stuck() >= STUCK_LIMIT:
            write(1, failure(number, "The filesystem is not answering"))
        else:
            try:
                worker = self.idle(kind) or Worker(kind)
                self.workers[worker.fd] = worker
                relay(worker.fd, frame)
                worker.request = number
                worker.began_at = time.monotonic()
            except OSError as error:
                write(1, failure(number, "cannot start a process: {}".format(error.strerror), error.errno))

    def collect(self, worker: Worker) -> None:
        try:
            frame = read_frame(worker.fd)
        except (EOFError, OSError):
            if worker.request is not None:
                write(1, failure(worker.request, "a helper process was killed"))
            self.dismiss(worker)
            return
        relay(1, frame)
        if frame[1] != wire.ITEM:
            other = self.idle(wire.FILES)
            worker.request = None
            worker.worked += time.monotonic() - worker.began_at
            if worker.kind != wire.FILES:
                self.dismiss(worker)
            elif other:  # The one that has worked longer is kept, since it has compiled more of the probe.
                self.dismiss(min(worker, other, key=lambda each: each.worked))

    def stuck(self) -> int:
        long_ago = time.monotonic() - STUCK_AFTER
        return sum(worker.kind == wire.FILES and since < long_ago for worker, since in self.leaving.items())

    def idle(self, kind: int) -> Optional[Worker]:
        return next((w for w in self.workers.values() if w.kind == kind and w.request is None), None)

    def dismiss(self, worker: Worker) -> None:
        self.workers.pop(worker.fd).dismiss()
        self.leaving[worker] = time.monotonic()


def main() -> None:
    def leave(*_: object) -> None:
        raise EOFError

    for number in (signal.SIGTERM, signal.SIGALRM, signal.SIGHUP):
        signal.signal(number, leave)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, no exit status could be had
    signal.alarm(wire.SILENCE_LIMIT)
    server = Server()
    try:
        with suppress(EOFError, OSError):
            write(1, wire.GREETING)
            server.serve()
    finally:
        for worker in server.workers.values():
            worker.dismiss()
