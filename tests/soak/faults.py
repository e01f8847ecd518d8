"""Each fault is really caused, lasts a few seconds and is mended."""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress

WEIGHTS = {
    "kill_a_watcher": 12,
    "sleep_a_laptop": 3,
    "cut_the_link": 3,
    "stop_sshd": 2,
    "stall_the_link": 2,
    "expire_the_certificate": 1,
    "stop_the_controller": 1,
    "hang_the_controller": 2,
    "stop_accounting": 2,
    "hang_accounting": 2,
    "corrupt_the_state": 3,
    "refuse_writes_to_the_state": 2,
    "requeue_a_failed_task": 3,
    "cancel_a_waiting_task": 1,
}


@contextmanager
def frozen(pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


class Faults:
    def __init__(self, lab, job, random, watchers, monitor, weights=WEIGHTS):
        self.caused = Counter()
        self.cancelled = []
        self._weights = weights
        self._lab = lab
        self._job = job
        self._random = random
        self._watchers = watchers
        self._monitor = monitor

    def cause_one(self):
        [name] = self._random.choices(list(self._weights), self._weights.values())
        # Drawn here, so that the seed fixes the series of faults whatever state the cluster is in.
        self._seconds = self._random.choice([1, 1, 2, 2, 3, 3, 12])
        self._pick = self._random.randrange(1 << 30)
        getattr(self, name)()
        time.sleep(self._random.uniform(0.1, 1.5))
        self.caused[name] += 1
        return name.replace("_", " ")

    def kill_a_watcher(self):
        self._one_of(self._watchers).signal(signal.SIGKILL)

    def sleep_a_laptop(self):
        self._freeze([self._one_of([self._watchers[1], self._monitor]).process.pid])

    def cut_the_link(self):
        self._lab.control("cut", check=False)

    def stop_sshd(self):
        self._stop("sshd-login", cut=True)

    def stall_the_link(self):
        sessions = _children(self._lab.pid("sshd-jump"))
        self._freeze([pid for session in sessions for pid in _children(session)])

    def expire_the_certificate(self):
        self._lab.control("cert", "-2h:-1h")
        self.cut_the_link()
        time.sleep(self._seconds)
        self._lab.control("cert", "+12h")

    def stop_the_controller(self):
        self._stop("slurmctld")

    def hang_the_controller(self):
        self._freeze([self._lab.pid("slurmctld")])

    def stop_accounting(self):
        self._stop("slurmdbd")

    def hang_accounting(self):
        self._freeze([self._lab.pid("slurmdbd")])

    def corrupt_the_state(self):
        whole = {}
        for path in self._lab.state.glob("svigil/*/*/*.json"):
            if "local" not in path.parts:  # a watcher that loses its own memory repeats itself, and says so
                with suppress(FileNotFoundError):
                    whole[path] = path.read_bytes()
                    os.truncate(path, self._pick % 40)
        time.sleep(self._seconds)
        for path, data in whole.items():  # svigil leaves most kinds of record for the user to mend
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if file.read() == data[: self._pick % 40]:
                    file.seek(0)
                    file.write(data)

    def refuse_writes_to_the_state(self):
        self._lab.run("chmod", "-R", "u-w", self._lab.state, check=False)
        time.sleep(self._seconds)
        self._lab.run("chmod", "-R", "u+w", self._lab.state, check=False)

    def requeue_a_failed_task(self):
        if task := self._one_of(self._tasks("FAILED")):
            self._lab.run("scontrol", "requeue", task, check=False)
            self._lab.run("scontrol", "update", f"JobId={task}", "StartTime=now+3", check=False)

    def cancel_a_waiting_task(self):
        waiting = sorted(self._tasks("PENDING"), key=lambda task: int(task.partition("_")[2]))
        if task := self._one_of(waiting[40:]):  # far from starting
            self._lab.run("scancel", task)
            self.cancelled.append(task)

    def _tasks(self, state):
        return [task for task, now in self._lab.states(self._job).items() if now == state]

    def _one_of(self, choices):
        return choices[self._pick % len(choices)] if choices else None

    def _freeze(self, pids):
        with frozen(pids):
            time.sleep(self._seconds)

    def _stop(self, daemon, cut=False):
        self._lab.control("stop", daemon)
        if cut:
            self.cut_the_link()
        time.sleep(self._seconds)
        self._lab.control("start", daemon)


def _children(pid):
    return [
        int(word)
        for word in subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True).stdout.split()
    ]
