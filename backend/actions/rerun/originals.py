"""What a new job needs to know of its original, and only a new job: so it is asked for once a plan submits one."""

import re
from contextlib import suppress

from msgspec import Struct, structs

from svigil.backend.actions.rerun.original_submission import Recipe
from svigil.backend.cluster import Cluster
from svigil.backend.errors import HostError, SlurmError
from svigil.backend.model.jobs import Job, Task
from svigil.backend.probe.host import files, interpreter, variables
from svigil.backend.script.inputs import Uses, sourced_files, uses
from svigil.backend.slurm.batch import environments
from svigil.backend.slurm.batch.environments import ENVIRONMENTS, Environment
from svigil.backend.slurm.batch.sbatch import Trial, try_out
from svigil.backend.slurm.client import Slurm

LONGEST = 1 << 18  # of a sourced file that is read
_START_UP = re.compile(
    r"^/(?:etc|opt|usr)/|/(?:\.\w*rc|\.\w*profile|activate|conda\.sh|setvars\.sh|setup-env\.sh)$|/init/"
)
_TIMING = ("dependency", "begin", "deadline")  # which Slurm may refuse by now


class Original(Struct, frozen=True, kw_only=True):
    environment: Environment | None = None
    source: str = ""  # of the environment, in words
    damaged: tuple[str, ...] = ()  # the variables in which accounting has put ? for some characters
    arguments: tuple[str, ...] | None = None  # byte for byte, from its processes
    changed_secrets: tuple[str, ...] = ()  # those that svigil's shell has with another value
    sourced: Uses = Uses()  # the variables of the files that its script sources
    of_login: Environment = Environment()  # what its script reads and a login shell sets, if its environment is lost
    interpreter: str = ""  # the folder of the Python that it ran, if its environment is not known
    is_routed: bool = False  # the site chose its partition
    is_qos_assigned: bool = False  # the site chose its QOS, and refuses a job that names it

    def variables_read(self, script: str) -> set[str]:
        """Return the variables that a script of this job takes from the environment."""
        own = uses(script)
        return {*own.read - self.sourced.assigned, *self.sourced.read - own.assigned}


async def fetch_original(cluster: Cluster, job: Job, recipe: Recipe, *, may_look_inside: bool) -> Original:
    """`job` is the one that runs the script."""
    slurm = cluster.slurm
    original = await _recorded(slurm, job)
    lacks_environment = (original.damaged or not original.environment) and environments.is_needed(recipe.options)
    running = next((task for task in job.tasks if task.executing), None)
    if running and may_look_inside and (lacks_environment or recipe.doubt):
        with suppress(SlurmError, HostError):
            if started := await environments.from_processes(slurm, running):
                original = structs.replace(original, arguments=started.arguments)
                if lacks_environment:
                    source = "read just now from its processes, in one short step of svigil's"
                    original = structs.replace(original, environment=started.environment, source=source, damaged=())
                await environments.save(slurm.store, [(job, started)])
    original = structs.replace(original, sourced=await _sourced(slurm, recipe, job.tasks[0]))
    if original.environment and original.environment.digests:
        changed = await slurm.link.remote(variables.changed)(original.environment.digests)
        original = structs.replace(original, changed_secrets=tuple(changed))
    if not original.environment:
        if names := original.variables_read(recipe.request.script) | original.variables_read(recipe.edited or ""):
            with suppress(HostError):
                original = structs.replace(original, of_login=await environments.of_a_new_login(slurm, names))
        logs = [path for task in job.tasks if task.started for path in task.log_paths][:4]
        with suppress(HostError):
            prefix = await slurm.link.remote(interpreter.prefix)(logs, job.tasks[0].work_dir)
            original = structs.replace(original, interpreter=prefix)
    if (await slurm.site()).filters_jobs:
        with suppress(SlurmError):
            return await _with_site_choices(slurm, original, recipe, job.tasks[0])
        return structs.replace(original, is_routed="partition" not in recipe.options)
    return original


async def _recorded(slurm: Slurm, job: Job) -> Original:
    with suppress(HostError):
        if stored := (await ENVIRONMENTS.read(slurm.store, [job])).get(job.id):
            return Original(environment=stored, source="as svigil recorded it")
    with suppress(HostError):
        one = next((task for task in job.tasks if task.started), None)
        if accounted := await environments.from_accounting(slurm, one.id if one else job.id):
            damaged = tuple(name for name, value in accounted.variables.items() if _has_lost(name, value))
            return Original(environment=accounted, source="as accounting recorded it", damaged=damaged)
    return Original()


async def _sourced(slurm: Slurm, recipe: Recipe, task: Task) -> Uses:
    """Start-up files and activation scripts read many variables that mean nothing to the experiment."""
    host = await slurm.link.host()
    paths = sourced_files(recipe.request.script, task.work_dir, {"HOME": host.home, "USER": host.user})
    texts: dict[str, str] = {}
    if paths:
        with suppress(HostError):
            texts = await slurm.link.remote(files.read_unchanged)({path: (path, 1e18) for path in paths}, LONGEST)
    return Uses(
        read=frozenset(name for path, text in texts.items() if not _START_UP.search(path) for name in uses(text).read),
        assigned=frozenset(name for text in texts.values() for name in uses(text).assigned),
    )


def _has_lost(name: str, value: str) -> bool:
    return "??" in value and not name.startswith("BASH_FUNC_")  # in the shell's code, ? is common


async def _with_site_choices(slurm: Slurm, original: Original, recipe: Recipe, task: Task) -> Original:
    """Slurm does not record who chose a partition or a QOS, so the site's filter is asked what it would do."""

    async def trial(**named: str) -> Trial:
        options = {name: value for name, value in recipe.request.options.items() if name not in _TIMING}
        return await try_out(slurm, structs.replace(recipe.request, options=options | named, base=original.environment))

    may_be_routed = "partition" not in recipe.options
    may_be_assigned = "qos" not in recipe.options and task.qos not in ("", "normal")
    if not (may_be_routed or may_be_assigned) or (plain := await trial()).refusal:
        return structs.replace(original, is_routed=may_be_routed)
    # If the site would put it elsewhere, and lets it name its partition, then its user has moved it.
    is_routed = may_be_routed and (
        plain.partition in ("", *task.partition.split(",")) or bool((await trial(partition=task.partition)).refusal)
    )
    is_assigned = may_be_assigned and bool((await trial(qos=task.qos)).refusal)
    return structs.replace(original, is_routed=is_routed, is_qos_assigned=is_assigned)
