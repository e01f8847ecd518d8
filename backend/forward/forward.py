"""Keeps one job's server reachable at one local address, from before it is up until the job ends."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Any

from svigil.backend import clock
from svigil.backend.errors import HostError, InputError, LinkError, SlurmError, SvigilError
from svigil.backend.forward.destination import service_of, task_named
from svigil.backend.forward.entrance import LOOPBACK, Entrance
from svigil.backend.forward.status import Opening, Status
from svigil.backend.inspection.look import require_leave_to_enter, task_to_enter
from svigil.backend.model.ids import JobRef
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.roles import Service
from svigil.backend.model.units import MINUTE
from svigil.backend.monitor.monitor import RECONNECT, Monitor
from svigil.backend.roles.announcements import Address, address_in
from svigil.backend.slurm.reasons import why_waiting
from svigil.backend.slurm.srun.on_nodes import require_overlap
from svigil.backend.slurm.srun.relay import PURPOSE, relay_to

ANNOUNCED_WITHIN = 5  # seconds from a server's start until the line with its token has been read
SHORT_STEP = MINUTE
MOST_SHORT_STEPS = 3  # in a row; each one takes a step number of the job's
LONGEST_PAUSE = 2 * MINUTE  # between further tries, for a server that has been reached before


class Forward:
    """It learns of the job from a monitor that runs, and calls `report` whenever its status changes."""

    def __init__(self, monitor: Monitor, ref: JobRef, port: int | None, report: Callable[[Status], object]) -> None:
        self._monitor = monitor
        self._cluster = monitor.cluster
        self._ref = ref
        self._port = port
        self._report = report
        self._status: Status | None = None
        self._entrance = Entrance(monitor.cluster.link)
        self._short_steps = 0
        self._announced_by = 0.0  # until then, an address may yet get its token

    @property
    def task(self) -> Task:
        return task_named(self._monitor.snapshot(), self._ref, self._port)

    async def run(self) -> None:
        """Return when the job has ended. Raise if it does so before its server was reached."""
        require_leave_to_enter(self._cluster)
        require_overlap(await self._cluster.slurm.site(), PURPOSE)
        async with aclosing(self._entrance):
            while service := await self._await_service():
                await self._serve(self.task, service)
        ended = f"Job {self.task.id} has ended ({self.task.state})"
        if not self._entrance.place:
            raise InputError(f"{ended}, so it has no server to open", f"`svigil diagnose {self.task.id}` says how.")
        self._tell(Status(f"{ended}, and its address with it.", is_over=True))

    def _service(self, task: Task) -> Service | None:
        return service_of(self._monitor.snapshot(), task, self._port) if task.executing else None

    async def _await_service(self) -> Service | None:
        """Return the server to go to, or None once the task has ended."""
        pause = max(1, self._cluster.profile.poll_floor)
        while (task := self.task).active:
            if task.elsewhere:
                raise InputError(f"Job {task.id} is on another cluster of the federation", "Open it from that cluster.")
            if service := self._service(task):
                return service
            self._tell(_waiting_for(task, self._monitor.snapshot().queue.outage))
            if _may_change_soon(task, self._cluster.link.now()) and pause < self._monitor.interval:
                await asyncio.sleep(pause)
                await self._await_poll()
                pause *= 2
            else:
                await self._monitor.next_snapshot()
        return None

    async def _await_poll(self) -> None:
        """Have Slurm asked now, and wait for its answer."""
        last = self._monitor.snapshot().queue.polled_at
        self._monitor.request_poll()
        while (queue := (await self._monitor.next_snapshot()).queue).polled_at == last:
            if queue.outage:
                self._tell(_waiting_for(self.task, queue.outage))

    async def _serve(self, task: Task, service: Service) -> None:
        """Carry connections through one step, for as long as that lasts and leads to the right place."""
        began = clock.monotonic()
        try:
            await first_of(self._relay(task, service), self._follow(task, service))
        except LinkError as outage:
            self._tell(Status(f"Reconnecting. {outage}"))
            await asyncio.sleep(RECONNECT)
        except (SlurmError, HostError) as error:
            self._short_steps = self._short_steps + 1 if clock.monotonic() - began < SHORT_STEP else 0
            await self._recover(task, service, error.message)

    async def _recover(self, task: Task, service: Service, cause: str) -> None:
        """Wait until another step is worth a try. A controller that has restarted refuses steps for a while."""
        self._tell(Status(f"Asking Slurm whether job {task.id} still runs."))
        await self._await_poll()
        if self._short_steps < MOST_SHORT_STEPS or not self.task.executing:
            return
        problem = f"svigil's step in job {task.id} keeps ending: {cause}"
        if not self._entrance.place:
            hint = f"Check that `srun --overlap --jobid={task.raw_id} true` works on the login host."
            raise SlurmError(problem, hint)
        self._tell(Status(f"{problem.rstrip('.')}. Trying again."))
        await first_of(asyncio.sleep(min(2**self._short_steps, LONGEST_PAUSE)), self._follow(task, service))

    async def _relay(self, task: Task, service: Service) -> None:
        whole = task_to_enter(self._cluster, self._monitor.snapshot().jobs, task)
        if not self._entrance.place:  # after an outage, the status goes on telling of that until it is over
            self._tell(Status(f"Connecting to {service.address}."))
        patience = 0
        try:
            async with aclosing(relay_to(self._cluster.slurm, whole, service)) as ways:
                async for way in ways:
                    if way:
                        await self._entrance.open(way, service.port)
                        self._announced_by = clock.monotonic() + patience
                        self._tell_address(task, service)
                    else:
                        patience = ANNOUNCED_WITHIN
                        self._entrance.hold()
                        self._tell(Status(f"Waiting for a server to listen on {service.address}."))
        finally:
            self._entrance.hold()

    async def _follow(self, task: Task, service: Service) -> None:
        """Keep the address current. Return when the attempt no longer runs, or its server has moved."""
        while (now := self.task).executing and now.started == task.started:
            if (latest := self._service(now) or service).address != service.address:
                return
            self._tell_address(now, latest)
            await self._monitor.next_snapshot()

    def _tell_address(self, task: Task, service: Service) -> None:
        place = self._entrance.place
        if place and self._entrance.way:
            announced = address_in(self._monitor.reader.hints_of(task), service.port)
            if announced or clock.monotonic() >= self._announced_by:
                url = (announced or Address("http", "", service.port, "/")).url(LOOPBACK, place.port)
                self._tell(Status(f"Forwarding to {service}.", Opening(task.id, service, place, url)))

    def _tell(self, status: Status) -> None:
        if status != self._status:
            self._status = status
            self._report(status)


def _may_change_soon(task: Task, now: float) -> bool:
    """Whether it is worth a few early polls: Slurm is stopping the task, or has only just been given it."""
    is_new = task.phase is Phase.PENDING and not task.held and now - (task.submitted or 0) < MINUTE
    return task.stopping or is_new


def _waiting_for(task: Task, outage: SvigilError | None) -> Status:
    if outage:
        return Status(f"No news of job {task.id}; trying again. {outage}")
    if task.phase is Phase.PENDING:
        return Status(": ".join(filter(None, [f"Waiting for job {task.id} to start", why_waiting(task)])) + ".")
    if not task.executing:
        return Status(f"Waiting for job {task.id}, which is {task.state}.")
    return Status(f"Waiting for job {task.id} to announce a server.", lacks_port=True)


async def first_of(*work: Coroutine[Any, Any, None]) -> None:
    """End as the first of them does, and stop the others."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()
