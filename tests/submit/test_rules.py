import codecs
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svigil.backend.config import Profile
from svigil.backend.config.submit import RULES
from svigil.backend.config.table import Duration
from svigil.backend.model.jobs import Job, Phase, Task
from svigil.backend.model.limits import Limits
from svigil.backend.model.partitions import NodeKind, Partition
from svigil.backend.model.units import DAY, HOUR
from svigil.backend.slurm.batch.options import read_options
from svigil.backend.slurm.batch.sbatch import Trial
from svigil.backend.slurm.features import Features
from svigil.backend.submit.build.job_shape import JobShapes
from svigil.backend.submit.check.check_context import CheckContext, Survey
from svigil.backend.submit.check.checklist import CHECKLIST, run_checklist
from svigil.backend.submit.check.peak import Load
from svigil.backend.submit.script import Script

NODES = NodeKind(count=100, cpus=288, memory=460 << 30, gpus=4, gpu_types=("gh200",))
WORKQ = Partition(name="workq", default=True, max_time=DAY, default_time=4 * HOUR, node_kinds=(NODES,))
PROFILE = Profile(max_gpus=32, scratch="$SCRATCH", project="$PROJECT")
HEAD = "#!/bin/bash\n#SBATCH --time=4:00:00\n"
GOOD = f"""{HEAD}#SBATCH --array=0-15%8 --gpus=1 -c 72   # costs $5
##SBATCH --mem=$OLD
#SBATCH -o logs/%x-%A_%a.out
export HF_HOME=$SCRATCH/hf WANDB_MODE=offline WANDB_PROJECT=mine PYTHONUNBUFFERED=1
source ~/venv/bin/activate
cat > inner.sh <<EOF
#SBATCH --time=1
srun inner &
EOF
trap 'echo "srun & more"' USR1
srun python train.py --config ~/cfg.yaml --resume_from_checkpoint ~/ckpt --output_dir "$PROJECT/run" 2>&1 &
wait
"""


def found(text, given="", profile=PROFILE, **facts):
    script = Script("job.sh", text if isinstance(text, bytes) else text.encode(), read_options(given.split())[0])
    facts = {"survey": Survey([], [], [], [], wandb_login=False), "home": "/home/me", "directory": "/work"} | facts
    return run_checklist(
        CheckContext(script, JobShapes(profile, (WORKQ,), Limits(partitions={WORKQ.name: WORKQ})), **facts)
    ).findings


def only(rule, *arguments, **facts):
    [finding] = [finding for finding in found(*arguments, **facts) if finding.rule == rule]
    return finding


def rules(*arguments, **facts):
    return {finding.rule for finding in found(*arguments, **facts)}


def job(number, gpus, *, runs=1, throttle=None, dependency="", name="other", reason=""):
    spans = (range(runs),) if runs > 1 else ()
    task = Task(id=str(number), job_id=str(number), gpus=gpus, spans=spans, dependency=dependency, reason=reason)
    states = {"state": "PENDING", "phase": Phase.PENDING, "tally": {Phase.PENDING: runs}}
    return Job(id=str(number), name=name, submitted=0, tasks=(task,), throttle=throttle, **states)


def test_every_rule_of_the_config_is_on_the_checklist():
    assert tuple(CHECKLIST) == RULES


def test_inputs_that_chdir_leads_away_from_are_pointed_out():
    assert only("missing_input", f"{HEAD}#SBATCH -D /project\n", inputs=frozenset(["train.py"])).line == 3


def test_a_key_is_pointed_out_but_not_repeated():
    finding = only("secret", f"{HEAD}export HF_TOKEN=s3cret99\n")
    assert (finding.line, finding.fix) == (3, "export HF_TOKEN=$(cat ~/.hf_token)")


def test_a_good_script_has_no_finding():
    assert found(GOOD, runtime=3 * HOUR) == ()


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode("utf-16"),
        f"\n{GOOD}".encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "blank line"],
)
def test_a_script_saved_by_another_editor_has_that_one_fault_and_runs_as_the_clean_one(saved):
    assert [(each.rule, each.severity) for each in found(saved)] == [("line_endings", "error")]
    assert Script("job.sh", saved).runnable == GOOD


def test_a_limit_over_the_cap_is_cut_into_pieces():
    finding = only("time_cap", "#!/bin/sh\n#SBATCH -t 2-12\n")
    assert (finding.severity, finding.fix, finding.line) == ("error", "#SBATCH --time=24:00:00", 2)
    assert all(words in finding.message for words in ("3 pieces", "checkpoint", "learning-rate schedule"))


def test_the_profiles_cap_holds_where_it_is_lower():
    assert only("time_cap", HEAD, profile=Profile(max_time=Duration(HOUR))).fix == "#SBATCH --time=01:00:00"


def test_the_command_line_outranks_the_script_and_is_where_the_fix_goes():
    assert "time_cap" not in rules("#!/bin/sh\n#SBATCH -t 3-0\n", "-t 10")
    assert only("time_cap", HEAD, "-t 0").fix == "-- --time=24:00:00"


@pytest.mark.parametrize(("hours", "severity"), [(3.5, None), (3.75, "warning"), (5, "error")])
def test_a_limit_needs_half_an_hour_over_the_estimate(hours, severity):
    assert [each.severity for each in found(HEAD, runtime=hours * HOUR)] == [severity] * bool(severity)


def test_a_missing_limit_is_filled_from_the_estimate():
    assert only("time_slack", "#!/bin/sh\n", runtime=HOUR).fix == "#SBATCH --time=01:30:00"


def test_the_throttle_is_what_the_cap_has_room_for():
    script = f"{HEAD}#SBATCH -a 0-99 --gres=gpu:2\n"
    assert only("array_throttle", script).fix == "#SBATCH --array=0-99%16"
    assert only("array_throttle", script, jobs=(job(1, 12),)).fix == "#SBATCH --array=0-99%10"
    assert "array_throttle" not in rules(f"{HEAD}#SBATCH -a 0-99\n")


@pytest.mark.parametrize(
    ("jobs", "given", "fix"),
    [
        ([job(1, 1, runs=100, throttle=16)], "", None),
        ([job(1, 1, runs=100, throttle=20)], "", "#SBATCH --array=0-39%12"),
        ([job(1, 16), job(2, 16, dependency="afterok:1(unfulfilled)")], "", None),
        ([job(1, 16), job(2, 16, dependency="after:1(unfulfilled)")], "", "#SBATCH --dependency=afterany:1"),
        ([job(1, 32), job(2, 32, dependency="afterany:1_*(unfulfilled)")], "-d afterok:2", None),
        ([job(1, 32), job(2, 8)], "-d afterok:2", "-- --dependency=afterok:2,afterany:1"),
        ([job(1, 32), job(2, 32)], "-d afterok:1:2", None),
        ([job(1, 32)], "-d 1", None),
        ([job(1, 32), job(2, 8)], "-d afterok:1?afterok:2", "-- --dependency=afterany:1"),
        ([job(1, 32, name="job.sh")], "-d singleton", None),
        ([job(1, 32, reason="DependencyNeverSatisfied")], "", None),
    ],
)
def test_the_gpu_cap_minds_throttles_and_dependencies(jobs, given, fix):
    findings = found(f"{HEAD}#SBATCH -a 0-39%16 -G1\n", given, jobs=tuple(jobs))
    assert [each.fix for each in findings if each.rule == "gpu_cap"] == [fix] * bool(fix)


def test_a_job_that_alone_exceeds_the_cap_is_told_to_shrink():
    assert only("gpu_cap", f"{HEAD}#SBATCH -N 16 --gpus-per-node=4\n").fix == "#SBATCH --nodes=8"


@given(st.lists(st.tuples(st.integers(0, 9), st.sets(st.integers(0, 6))), max_size=7))
def test_the_peak_is_that_of_the_heaviest_jobs_that_can_run_together(shapes):
    before, jobs = [], []
    for number, (gpus, parents) in enumerate(shapes):
        parents = [parent for parent in parents if parent < number]
        before.append(set(parents).union(*(before[parent] for parent in parents)))
        jobs.append(job(number, gpus, dependency=",".join(f"afterok:{parent}" for parent in parents)))
    sets = (set(some) for size in range(len(jobs) + 1) for some in itertools.combinations(range(len(jobs)), size))
    together = (some for some in sets if not any(before[number] & some for number in some))
    assert Load(jobs).peak() == max(sum(shapes[number][0] for number in some) for some in together)


def test_one_cpu_for_a_gpu_is_offered_its_share():
    assert only("cpus_per_gpu", f"{HEAD}#SBATCH --gpus=2\n").fix == "#SBATCH --cpus-per-task=144"
    assert not rules(f"{HEAD}#SBATCH --gpus=2 --cpus-per-gpu=8\n") | rules(f"{HEAD}#SBATCH --gpus=4 --exclusive\n")


@pytest.mark.parametrize(
    ("given", "runtime", "better"),
    [
        ("-a 1-16%8", 1200, True),
        ("-a 1-64%32", 10_000, True),
        ("-a 1-16%8", 10_000, False),
        ("-a 1-2%2", 1200, False),
        ("-a 1-16%8 -t 20", None, False),
    ],
)
def test_steps_are_suggested_for_runs_that_are_known_to_be_many_or_short(given, runtime, better):
    assert ("shape" in rules(f"{HEAD}#SBATCH -G1\n", given, runtime=runtime)) == better


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("python x.py\necho done", 3),
        ("date\nsrun ./model \\\n  input\ndate", 4),
        ("Rscript fit.R; cp fit.rds ~/results", 3),
        ("python x.py", None),
        ("set -e\npython x.py\necho done", None),
        ("python x.py && echo done", None),
        ("python x.py || exit\necho done", None),
        ("python x.py || true\necho done", None),
        ("python x.py\ncode=$?\necho done\nexit $code", None),
        ("if python x.py; then echo good; else echo bad; fi", None),
        ("for n in 1 2; do python x.py $n; done", None),
    ],
)
def test_a_last_program_whose_failure_the_script_would_hide_is_named(body, line):
    assert [each.line for each in found(f"{HEAD}{body}\n") if each.rule == "hidden_failure"] == [line] * bool(line)


@pytest.mark.parametrize(
    ("options", "command", "is_told"),
    [
        ("-n 1", "mpirun -np 8 ./model", True),
        ("-N 2 --ntasks-per-node=2", "mpiexec --bind-to core -n 8 ./model", True),
        ("-n 4", "mpirun --mca btl self,vader -np 8 ./model", True),
        ("-n 8", "mpirun -np 8 ./model", False),
        ("-n 1", "mpirun --oversubscribe -np 8 ./model", False),
        ("-n 2", "mpirun -np $SLURM_NTASKS ./model -n 8", False),
        ("-n 2", "mpirun ./model -n 8", False),
    ],
)
def test_mpirun_may_not_start_more_ranks_than_the_job_has_tasks(options, command, is_told):
    assert ("ranks" in rules(f"{HEAD}#SBATCH {options}\n{command}\n")) == is_told


@pytest.mark.parametrize(
    ("body", "fixes"),
    [
        ("for i in 1 2; do\n srun --exact -o $i.log a &\ndone\nwait", []),
        ("srun --exact a >a.log &\nsrun --exact \\\n  b > b.log 2>&1 &\nwait", []),
        ("srun a && srun b", []),
        ("srun -w a ray start --head --block &\nfor n in b c; do srun -w $n ray start --block & done\n./train", []),
        ("srun vllm serve model &\nuntil curl -s localhost; do sleep 5; done\nbash ask.sh", []),
        ("srun ./database --port 1 &\nsleep 9\n./client", []),
        ("srun ./model &\npid=$!\n./client || exit\nkill $pid", []),
        ("srun --het-group=0 ./ocean &\nsrun --het-group=1 ./air &\nwait", []),
        ("srun --exact ./run 1 &\nsrun --exact ./run 2", ["wait"]),
        ("srun ./run &\necho started", ["wait"]),
        (
            "#SBATCH --gpus-per-node=4 -c8\nfor i in 1 2; do srun --exact -G1 a >$i & done; wait",
            ["srun --exact --gpus=1 --gpus-per-node=1 a > $i &"],
        ),
        ("for i in 1 2; do srun -o %J.log a $i & done; wait", ["srun --output=%J.log --exact a $i &"]),
        ("f() {\n srun --exact -o x.log a &\n}\nf; f; wait", ["srun --exact --output=slurm-%j.%s.out a &"]),
        ("(cd a; srun --exact a) >a.log &\n(srun --exact b) >b.log &", ["wait"]),
        ("srun --exact a >a &\nwait\nsrun --exact b >b &", ["wait"]),
    ],
)
def test_background_steps_need_exact_their_own_logs_and_a_wait(body, fixes):
    assert [each.fix for each in found(f"{HEAD}{body}\n")] == fixes


@pytest.mark.parametrize(
    ("pattern", "fixed"), [("x.out", "x-%A_%a.out"), ("%x-%A.out", "%x-%A_%a.out"), ("%j.out", None), ("%3a.out", None)]
)
def test_tasks_must_not_share_a_log(pattern, fixed):
    fixes = [each.fix for each in found(f"{HEAD}#SBATCH -a 1-2 -o {pattern}\n")]
    assert fixes == [f"#SBATCH --output={fixed}"] * bool(fixed)


def test_a_log_folder_named_after_the_job_can_never_exist():
    assert only("log_dir", f"{HEAD}#SBATCH -o logs/%j/out.txt\n").fix == "#SBATCH --output=logs/%j-out.txt"


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("export HF_HOME=~/hf", "export HF_HOME=$SCRATCH/hf"),
        ('train --checkpoint-dir "${HOME}/ck"', "--checkpoint-dir $SCRATCH/ck"),
        ("BASE=/home/me/exp\ntrain trainer.output_dir=$BASE/1", "trainer.output_dir=$SCRATCH/exp/1"),
    ],
)
def test_bulky_output_is_kept_out_of_the_home(line, fix):
    assert only("storage", f"{HEAD}{line}\n").fix == fix
    assert not rules(f"{HEAD}{line}\n", profile=Profile())


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ("export WANDB_PROJECT=x", "error"),
        ("train --report_to wandb", "error"),
        ("source .env\ntrain --wandb", "warning"),
        ("train --no-wandb", None),
        ("WANDB_API_KEY=$(cat key) train --wandb", None),
        ("pip install wandb  # WANDB_PROJECT=x", None),
    ],
)
def test_wandb_online_needs_a_login(body, severity):
    assert [each.severity for each in found(f"{HEAD}{body}\n")] == [severity] * bool(severity)
    assert not found(f"{HEAD}{body}\n", survey=Survey([], [], [], [], wandb_login=True))


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        ("set -e\n#SBATCH --mem=4G", "#SBATCH --mem=4G"),
        ("#SBATCH -o $HOME/${SLURM_JOB_ID}.out", "#SBATCH --output=/home/me/%j.out"),
        ("#SBATCH -o ~/x.out", "#SBATCH --output=/home/me/x.out"),
        ("#SBATCH --mem=$MEMORY", '-- "--mem=$MEMORY"'),
        ("  #SBATCH --mem=4G", "#SBATCH --mem=4G"),
        ("#SBATCH –mem=4G –J “x”", '#SBATCH --mem=4G -J "x"'),
    ],
)
def test_a_directive_that_sbatch_misses_or_misreads_is_found(lines, fix):
    assert [(each.rule, each.fix) for each in found(f"{HEAD}{lines}\n")] == [("ignored_directive", fix)]


@pytest.mark.parametrize(("line", "cause"), [("--mem=1.5G", "'1.5G'"), ("-t 2h", "'2h'"), ("-J my job", "'job'")])
def test_what_no_sbatch_accepts_is_found_without_slurm(line, cause):
    assert cause in only("rejected", f"{HEAD}#SBATCH {line}\n").message


def test_a_file_that_is_used_but_not_put_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train.py", "a.yaml"):
        (tmp_path / name).touch()
    script = f"{HEAD}python -u train.py --config=./a.yaml\n"
    assert only("missing_input", script, inputs=frozenset(["train.py"])).fix == "--put a.yaml"
    assert not found(script)


@given(
    st.lists(
        st.sampled_from([*"\n\n &;(){}'\"\\$#%=-<>~", "#SBATCH ", "srun ", "do ", "done", "-a", "-t", "-G", "1", "-o"])
    )
)
def test_no_text_makes_a_rule_fail(pieces):
    assert all(each.fix and each.message for each in found(f"#!/bin/sh\n{''.join(pieces)}"))


@pytest.mark.parametrize(
    ("version", "body", "is_found"),
    [
        ((22, 5), "srun python train.py", True),
        ((23, 2), "srun -n2 python train.py", True),
        ((21, 8), "srun python train.py", False),
        ((23, 11), "srun python train.py", False),
        ((22, 5), "python train.py", False),
        ((22, 5), "srun -c $SLURM_CPUS_PER_TASK python train.py", False),
        ((22, 5), "srun $OPTIONS python train.py", False),
        ((22, 5), "export SRUN_CPUS_PER_TASK=8\nsrun python train.py", False),
    ],
)
def test_srun_that_would_not_inherit_the_cpus(version, body, is_found):
    assert ("srun_cpus" in rules(f"{HEAD}#SBATCH -c 8\n{body}\n", features=Features(version))) == is_found


def test_drained_nodes_are_a_wait_and_no_refusal():
    trial = Trial(refusal="Required node not available (down, drained or reserved)", nodes_away=True)
    assert only("rejected", HEAD, trial=trial).severity == "warning"
