"""Jobs that wait for a task which is rerun or followed. Left alone, they would never start, or start too soon."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import structs

from svigil.backend.actions.context import ActionContext
from svigil.backend.actions.plan import Plan, expect, grouped, label, short
from svigil.backend.errors import InputError
from svigil.backend.model.jobs import Phase, Task
from svigil.backend.model.lineage import FOLLOWS
from svigil.backend.model.text import listed
from svigil.backend.slurm import control
from svigil.backend.slurm.batch.dependencies import Dependency, Term
from svigil.backend.slurm.control import Change

Homes = Mapping[str, str]  # by task id, the job that it will run in: its own, or what stands for a new one
# What a task with that dependency and array index has to wait for instead; None if it is right as it is.
Rewrite = Callable[[Dependency, int | None], Dependency | None]


class InexpressibleError(Exception):
    """Why a dependency has to stay as it is."""


def waiting_for(context: ActionContext, tasks: Iterable[Task], kind: str) -> list[Task]:
    ids = {name for task in tasks if task.step is None for name in (task.id, task.leader_id)}
    return [
        task
        for task in _waiting(context)
        if any(term.kind == kind and term.target in ids for term in Dependency.printed(task.dependency).terms)
    ]


def kept_dependency(tasks: list[Task]) -> Dependency:
    """What these tasks wait for, to be spelled anew. Raises InputError if that could let them start wrongly."""
    dependency = Dependency.printed(tasks[0].dependency)
    if dependency.blockers:
        raise InputError(
            f"{label(tasks)} can never start, because of how {listed(dependency.blockers)} ended",
            "Requeue that first, or drop the dependency with `svigil update --replace`.",
        )
    return dependency.still_open()


def follow_reruns(plan: Plan, context: ActionContext, homes: Homes) -> None:
    """Revive the jobs that wait for these tasks, or point them at the new ones."""
    _rewrite(plan, context, after_reruns(plan, context, homes), skip=homes.keys())


def after_reruns(plan: Plan, context: ActionContext, homes: Homes) -> Rewrite:
    by_job: dict[str, dict[int | None, str]] = {}
    for task in plan.tasks:
        if task.id in homes:
            by_job.setdefault(task.leader_id, {})[task.index] = homes[task.id]

    def rewrite(dependency: Dependency, index: int | None) -> Dependency | None:
        options = [_after_rerun(context, term, index, by_job.get(term.job_id, {})) for term in dependency.terms]
        if not any(options):
            return None
        if dependency.any_of and any(len(option) > 1 for option in options):
            raise InexpressibleError("Slurm cannot mix 'and' with 'or'")
        terms: list[Term] = []
        for term, option in zip(dependency.terms, options, strict=True):
            # Slurm judges every term afresh, and one about a job that it has forgotten counts as met.
            if option or not term.failed or term.target in context.queued:
                terms += option or [term]
            elif not dependency.any_of:
                terms += _stand_in(context, term)
        return Dependency(tuple(terms), dependency.any_of)

    return rewrite


def wait_for_the_rest(plan: Plan, context: ActionContext) -> list[Task]:
    """Let the jobs that wait for an array to succeed do without its cancelled tasks. Return those jobs.

    This holds only where part of an array is cancelled: whoever cancels all of it wants nothing to follow.
    """
    gone = {task.id for task in plan.tasks if task.spans and task.step is None}
    targets = {task.id for task in context.targets}
    pruned = {
        job_id
        for job_id in {task.job_id for task in plan.tasks if task.id in gone}
        for task in context.tasks[job_id].values()
        if (task.active and task.id not in gone) or (task.phase is Phase.COMPLETED and task.id not in targets)
    }

    def rest(term: Term, dependency: Dependency) -> list[Term]:
        if term.kind != "afterok" or term.job_id not in pruned:
            return [term]
        if term.index is not None:  # as an earlier cancel has left it, unless it needs just this task
            others = (each for each in dependency.terms if each.job_id == term.job_id and each.target not in gone)
            return [] if term.target in gone and any(others) else [term]
        terms = []
        for index, task in context.tasks[term.job_id].items():
            named = Term(term.kind, term.job_id, index)
            later = context.lineage.successor(task)
            if task.id not in gone and (later or task.phase not in (Phase.COMPLETED, Phase.CANCELLED)):
                terms += [named] if task.id in context.queued and not later else _stand_in(context, named)
        return terms

    def rewrite(dependency: Dependency, _: int | None) -> Dependency | None:
        options = [rest(term, dependency) for term in dependency.terms]
        if options == [[term] for term in dependency.terms]:
            return None
        if dependency.any_of:
            raise InexpressibleError("Slurm cannot mix 'and' with 'or'")
        terms = tuple(term for option in options for term in option)
        # Slurm judges every term afresh, and one about a job that it has forgotten counts as met.
        if forgotten := [term.target for term in terms if term.failed and term.target not in context.queued]:
            raise InexpressibleError(f"it also needs {listed(forgotten)}, which did not succeed")
        return Dependency(terms)

    return _rewrite(plan, context, rewrite, skip=gone, what="the tasks that are left")


def new_jobs_in(plan: Plan, dependency: str | None) -> list[str]:
    return [step.name for step in plan.launches if step.name in (dependency or "")]


def follow_continuations(plan: Plan, context: ActionContext, homes: Homes) -> None:
    """Let the jobs that wait for these tasks be content with their follow-ons."""
    jobs = {task.leader_id for task in plan.tasks if task.id in homes}

    def rewrite(dependency: Dependency, index: int | None) -> Dependency | None:
        def continued(term: Term) -> bool:
            if term.kind == "aftercorr":
                return f"{term.job_id}_{index}" in homes
            return term.job_id in jobs and (term.index is None or term.target in homes)

        def follow_ons(term: Term) -> Iterable[str]:
            """An array has two if only some of its tasks are resumed."""
            single = index if term.kind == "aftercorr" else term.index
            tasks = (task for task in plan.tasks if task.leader_id == term.job_id and single in (None, task.index))
            return dict.fromkeys(homes[task.id] for task in tasks if task.id in homes)

        if dependency.blockers:
            return None
        dependency = dependency.still_open()
        ours = [
            term for term in dependency.terms if term.kind in ("afterok", "aftercorr", "afterany") and continued(term)
        ]
        if not ours:
            return None
        needs_success = any(term.kind != "afterany" for term in ours)
        if len(dependency.terms) > 1 and needs_success != dependency.any_of:
            raise InexpressibleError("Slurm cannot mix 'and' with 'or'")
        for term in ours:
            if term.kind == "afterok" and term.index is None and len(context.tasks.get(term.job_id, ())) > 1:
                raise InexpressibleError("it needs the whole array to succeed, and a timeout counts against that")
        added = (structs.replace(term, job_id=new) for term in ours for new in follow_ons(term))
        return Dependency((*dependency.terms, *added), needs_success)

    _rewrite(plan, context, rewrite, skip=homes.keys())


def _rewrite(plan: Plan, context: ActionContext, rewrite: Rewrite, skip: Iterable[str], what: str = "") -> list[Task]:
    """Return the waiting tasks that the plan now speaks of. `what` says in words what they wait for instead."""

    def key(task: Task) -> tuple[str, int | None, bool]:
        return (
            task.dependency,
            task.index if "aftercorr" in task.dependency else None,
            context.lineage.is_follow_on(task),
        )

    skipped = set(skip)
    changes = dict[Change, list[Task]]()
    stuck = dict[str, list[Task]]()
    for (text, index, follows), tasks in grouped((t for t in _waiting(context) if t.id not in skipped), key).items():
        try:
            if dependency := rewrite(Dependency.printed(text), index):
                parent = next((t.job_id for t in dependency.terms if t.kind == "afternotok"), "")
                comment = FOLLOWS + parent if follows and not parent.isdigit() and parent else None
                changes.setdefault(Change(dependency=str(dependency), comment=comment), []).extend(tasks)
        except InexpressibleError as reason:
            stuck.setdefault(str(reason), []).extend(tasks)
    for change, tasks in changes.items():
        needs = new_jobs_in(plan, change.dependency)
        plan.run(
            control.update(control.names(tasks), change), expect("changed", tasks, change, new_jobs=needs), needs=needs
        )
    if changes:
        waiting = [task for tasks in changes.values() for task in tasks]
        what = what or (short(next(iter(changes)).dependency or "") if len(changes) == 1 else "the new run")
        plan.effects.append(f"Make {label(waiting)}, which depends on it, wait for {what}.")
    if free := changes.get(Change(dependency="")):
        plan.warn(f"{label(free)} then has nothing left to wait for, and may start at once.")
    for why, tasks in stuck.items():
        plan.warnings.append(
            f"{label(tasks)} depends on it and may never start: {why}. `svigil update` can change that."
        )
    return [task for tasks in (*changes.values(), *stuck.values()) for task in tasks]


def _after_rerun(context: ActionContext, term: Term, index: int | None, homes: Mapping[int | None, str]) -> list[Term]:
    """What takes the term's place; nothing if it is right as it is."""
    single = index if term.kind == "aftercorr" else term.index
    if single is not None or None in homes:
        home = homes.get(single, homes.get(None))
        is_moved = home is not None and home != term.job_id
        return [structs.replace(term, job_id=home, failed=False)] if home and (is_moved or term.failed) else []
    if not homes:
        return []
    new_jobs = sorted(set(homes.values()) - {term.job_id})
    if term.kind != "afterok":
        return [term, *(Term(term.kind, job) for job in new_jobs)] if new_jobs and term.kind == "afterany" else []
    tasks = context.tasks[term.job_id]
    if not new_jobs and all(tasks[own].active for own in homes):
        return []
    # Slurm holds a failure against an array for good, so the tasks that are left have to be named one by one.
    terms = [Term(term.kind, job) for job in new_jobs]
    for own, task in tasks.items():
        named = Term(term.kind, term.job_id, own)
        if homes.get(own) in new_jobs or (own not in homes and task.phase is Phase.COMPLETED):
            continue
        still_counts = own in homes or (task.id in context.queued and not context.lineage.successor(task))
        terms += [named] if still_counts else _stand_in(context, named)
    return terms


def _stand_in(context: ActionContext, term: Term) -> list[Term]:
    """For a task that did not succeed and is not being rerun now: the rerun that it has had."""
    task = context.tasks.get(term.job_id, {}).get(term.index)
    later = task and (context.lineage.successor(task) or task)
    if later and later.phase is Phase.COMPLETED:
        return []
    if later and later.id in context.queued:
        return [structs.replace(term, job_id=later.job_id, failed=False)]
    raise InexpressibleError(f"it also needs {term.target}, which did not succeed")


def _waiting(context: ActionContext) -> list[Task]:
    return [task for task in context.queued.values() if task.phase is Phase.PENDING and task.dependency]
