"""Checks a script against every rule that can be applied, and says which rules could not be."""

from collections.abc import Callable, Collection, Iterator
from typing import Literal

from msgspec import Struct

from svigil.backend.config.submit import Rule
from svigil.backend.submit.check.check_context import CheckContext, Source
from svigil.backend.submit.check.rules import ERROR, Fault, files, ranks, resources, shell, text
from svigil.backend.submit.check.rules import storage_and_logs as places

# With each rule, what it cannot do its whole work without.
CHECKLIST: dict[Rule, tuple[Callable[[CheckContext], Iterator[Fault]], Source | None]] = {
    "line_endings": (text.line_endings, None),
    "ignored_directive": (text.ignored_directive, None),
    "syntax": (shell.syntax, "host"),
    "missing_file": (files.missing_file, "host"),
    "conda_init": (shell.conda_init, "host"),
    "array_index": (shell.array_index, None),
    "ranks": (ranks.ranks, None),
    "pipefail": (shell.pipefail, None),
    "hidden_failure": (shell.hidden_failure, None),
    "buffered_python": (shell.buffered_python, None),
    "time_cap": (resources.time_cap, "partitions"),
    "site_limit": (resources.site_limit, "limits"),
    "time_slack": (resources.time_slack, "cache"),
    "array_throttle": (resources.array_throttle, None),
    "gpu_cap": (resources.gpu_cap, "queue"),
    "cpus_per_gpu": (resources.cpus_per_gpu, "partitions"),
    "shape": (resources.shape, None),
    "partition": (resources.partition, "capacity"),
    "srun_exact": (text.srun_exact, None),
    "srun_cpus": (resources.srun_cpus, None),
    "log_dir": (places.log_dir, "host"),
    "log_clash": (places.log_clash, None),
    "storage": (places.storage, None),
    "wandb_login": (places.wandb_login, "host"),
    "secret": (text.secret, None),
    "missing_input": (places.missing_input, None),
    "rejected": (places.rejected, "trial"),
}


class CheckFinding(Struct, frozen=True):
    rule: Rule
    severity: Literal["error", "warning"]
    message: str
    fix: str
    line: int | None


class Skip(Struct, frozen=True):
    """A rule that was applied only in part, or not at all."""

    rule: Rule
    reason: str


class CheckResult(Struct, frozen=True):
    findings: tuple[CheckFinding, ...]  # errors first
    skipped: tuple[Skip, ...]
    expected_start: float | None
    runtime: float | None

    @property
    def errors(self) -> int:
        return sum(finding.severity == ERROR for finding in self.findings)


def run_checklist(context: CheckContext, silenced: Collection[str] = ()) -> CheckResult:
    rules = {rule: entry for rule, entry in CHECKLIST.items() if rule not in silenced}
    findings = [CheckFinding(rule, *fault) for rule, (apply, _) in rules.items() for fault in apply(context)]
    reasons = {rule: context.unavailable.get(source) for rule, (_, source) in rules.items() if source}
    if "gpu_cap" in rules and not context.profile.max_gpus:
        uncapped = "No cap is set: give --max-gpus, or `max_gpus` in the profile"
        reasons["gpu_cap"] = uncapped if context.demand.gpus else None
    doomed = any(
        finding.rule in ("time_cap", "site_limit") for finding in findings
    )  # Slurm gives such a job a start all the same
    return CheckResult(
        findings=tuple(sorted(findings, key=lambda finding: finding.severity)),
        skipped=tuple(Skip(rule, reason) for rule, reason in reasons.items() if reason),
        expected_start=context.trial.start if context.trial and not doomed else None,
        runtime=context.runtime,
    )
