"""One script, one log and Slurm's record of a server, or of a run that looks like one."""

import time

import pytest

from svigil.backend.evidence.idle_allocations import may_be_idle
from svigil.backend.inspection.processes import Process
from svigil.backend.inspection.servers import server_among
from svigil.backend.model.reading import Reading
from svigil.backend.model.roles import Role, Service
from svigil.backend.probe.secrets import mask
from svigil.backend.roles.announcements import address_in
from tests.logs.samples import OOM, bars, lines, notice, traceback
from tests.monitor.queues import task

TOKEN = "9c1f07e2b55a4d0c8e3f6a7b1d2c4e5f60718293a4b5c6d7"
LIMIT = notice("DUE TO TIME LIMIT")
STEPS = lines("step {}/1000 loss 0.5", range(1, 40))
TENSORBOARD = "TensorBoard 2.19.0 at http://n1:6006/ (Press CTRL+C to quit)\n"
UVICORN = "INFO:     Uvicorn running on http://0.0.0.0:8000 (Press CTRL+C to quit)\n"
GRADIO = "* Running on local URL:  http://127.0.0.1:7860\n"
VLLM = "INFO 03-01 10:02:40 [api_server.py:1971] Starting vLLM API server 0 on http://0.0.0.0:8000\n"
RAY = "Started a local Ray instance. View the dashboard at \x1b[1m\x1b[32m127.0.0.1:8265 \x1b[39m\n"
RAY_HEAD = "    ray start --address='10.0.0.1:6379'\n    RAY_ADDRESS='http://10.0.0.1:8265' ray job submit -- x\n"
HEALTH = 'INFO:     127.0.0.1:39830 - "GET /health HTTP/1.1" 200 OK\n'
ENGINE_DEAD = "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.\n"
OF_A_REQUEST = traceback("KeyError: 'prompt'").replace("<module>", "run_asgi")


def jupyter(port=8888, host="localhost", page=f"lab?token={TOKEN}"):
    head = "[I 2025-03-01 10:00:02.114 ServerApp]"
    return f"{head} Jupyter Server 2.15.0 is running at:\n{head} http://{host}:{port}/{page}\n"


def reports(minutes, tokens=0.0, running=0, waiting=3, after=0, queue="Waiting"):
    """vLLM's report for every ten seconds, of which the last was written `after` seconds ago."""
    end = time.time() - after
    return "".join(
        f"(APIServer pid=1) INFO {time.strftime('%m-%d %H:%M:%S', time.gmtime(end - ago))} [loggers.py:271] Engine 000:"
        f" Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: {tokens} tokens/s, Running: {running} reqs,"
        f" {queue}: {waiting} reqs, GPU KV cache usage: 0.0%\n{HEALTH}"
        for ago in range(minutes * 60, -1, -10)
    )


SERVICES = [
    ("jupyter lab --no-browser", jupyter(), "Jupyter", 8888),
    ("srun apptainer exec --nv x.sif jupyter-notebook\necho done", jupyter(8890), "Jupyter", 8890),
    ("ssh -N -f -R 8888:localhost:8888 login\njupyter lab &\nwait", jupyter(), "Jupyter", 8888),
    ("python -m ipykernel install --user\nconda run -n ml jupyter lab", jupyter(), "Jupyter", 8888),
    ("tensorboard --logdir runs &\njupyter lab", jupyter() + TENSORBOARD + STEPS, "Jupyter", 8888),
    ("bash start_notebook.sh", jupyter(), "Jupyter", 8888),
    ("", jupyter(), "Jupyter", 8888),
    ("tensorboard --logdir runs --bind_all", TENSORBOARD, "TensorBoard", 6006),
    ("python download.py\nvllm serve llama", bars(0, 4, 4, "Capturing graphs") + VLLM + UVICORN, "vLLM", 8000),
    ("python -m vllm.entrypoints.openai.api_server", UVICORN, "vLLM", 8000),
    ("python -m uvicorn app:app", UVICORN + OF_A_REQUEST, "uvicorn", 8000),
    ("uvicorn app:app --log-level warning --port 9000", "", "uvicorn", 9000),
    ("python api.py", UVICORN + OF_A_REQUEST, "uvicorn", 8000),
    ("python demo.py", GRADIO + bars(0, 50, 50), "Gradio", 7860),
    (
        "code-server",
        "[2025-03-01T10:00:01Z] info  HTTP server listening on http://0.0.0.0:8080/\n",
        "code-server",
        8080,
    ),
    ("PORT=8790\nsingularity exec r.sif rserver --www-port $PORT", "", "RStudio", 8790),
    ("PORT=$(shuf -i 1-9 -n1)\nrserver --www-port=$PORT", "ssh -N -L 8787:n1:40123 me@login\n", "RStudio", 40123),
    ("ray start --head --block &\nsrun ray start --address n1:6379 --block", RAY_HEAD, "Ray", 8265),
    ("./viewer", "Server listening on port 3000\n", "server", 3000),
]


@pytest.mark.parametrize(("script", "log", "kind", "port"), SERVICES, ids=[row[0] for row in SERVICES])
async def test_a_silent_service_is_up_and_its_limit_is_a_normal_end(seen, script, log, kind, port):
    reading, verdict, concerns = await seen(script, log, quiet_for=7000)
    assert (reading.role, reading.program, reading.service) == (Role.SERVICE, kind, Service(kind, "n1", port))
    assert (verdict.outcome, verdict.problem, reading.silence, reading.trace) == ("running", None, None, None)
    assert not concerns and not reading.quiet_since  # with which its CPU time would be asked of Slurm
    _, verdict, concerns = await seen(script, log + LIMIT, "TIMEOUT")
    assert (verdict.outcome, verdict.problem, verdict.remedy, concerns) == ("succeeded", None, None, ())


RUNS = [
    ("python run.py", "Data from http://localhost:8000/shards\n", None),
    ("python run.py", "wandb: View run at https://wandb.ai/me/vit/runs/3k2j\n", None),
    ("export MASTER_PORT=29500\npython run.py", "[c10d] The server socket is listening on [::]:29500\n", None),
    ("python run.py", "Jax service listening on [::]:1234\n", None),
    ("python run.py", "Using the server running at http://localhost:8000\n", None),
    ("python run.py", "Annotation tool running at http://other.example.org:8000\n", None),
    ("python -m debugpy --listen 5678 run.py", "Debugger listening on 127.0.0.1:5678\n", None),
    (
        'echo "Viewer running at http://localhost:8000"\npython run.py',
        "Viewer running at http://localhost:8000\n",
        None,
    ),
    ("pip install jupyter tensorboard\npython run.py", "Successfully installed jupyter-1.1.1\n", None),
    ("jupyter nbconvert --to notebook --execute a.ipynb", "[NbConvertApp] Converting notebook a.ipynb\n", None),
    ("vllm serve llama", "Loading weights\n", None),
    ("python run.py\njupyter lab", "", None),
    ("tensorboard --logdir runs &\npython run.py", TENSORBOARD, "TensorBoard"),
    ("python run.py &\ntensorboard --logdir runs", TENSORBOARD, "TensorBoard"),
    ("python run.py\ntensorboard --logdir runs", STEPS + TENSORBOARD, "TensorBoard"),
    ("jupyter lab", TENSORBOARD, "TensorBoard"),
    ("bash all.sh", TENSORBOARD, "TensorBoard"),
    ("", TENSORBOARD, "TensorBoard"),
    ("jupyter lab &\npython run.py", jupyter(), "Jupyter"),
    ("bash -c 'jupyter lab & python run.py'", jupyter(), "Jupyter"),
    ("", jupyter() + STEPS, "Jupyter"),
    ("python search.py", RAY, "Ray"),
    ("ray start --head\npython search.py", RAY_HEAD, "Ray"),
    ("vllm serve llama &\nuntil curl localhost:8000; do sleep 5; done\npython ask.py", VLLM + UVICORN, "vLLM"),
    ("python api.py &\npython ask.py", UVICORN, "uvicorn"),
    ("python run.py", GRADIO + STEPS, "Gradio"),
    ("python run.py", UVICORN + bars(0, 20, 50), "uvicorn"),
    ("python train_vit.py", GRADIO, "Gradio"),
    ("torchrun --nproc-per-node 4 run.py", UVICORN, "uvicorn"),
]


@pytest.mark.parametrize(("script", "log", "kind"), RUNS, ids=[f"{row[0]} {row[1][:20]}" for row in RUNS])
async def test_a_run_that_hangs_is_never_excused_as_a_service(seen, script, log, kind):
    reading, _, _ = await seen(script, log, quiet_for=7000)
    assert (reading.role, reading.service and reading.service.kind) == (Role.RUN, kind)
    assert reading.quiet_since
    _, verdict, concerns = await seen(script, log + LIMIT, "TIMEOUT")
    assert (verdict.outcome, verdict.problem.cause, len(concerns)) == ("failed", "time_limit", 1)


async def test_a_server_does_not_hide_the_crash_of_the_program_before_it(seen):
    log = traceback(OOM).replace("train.py", "run.py") + TENSORBOARD + LIMIT
    _, verdict, _ = await seen("python run.py\ntensorboard --logdir runs", log, "TIMEOUT")
    assert (verdict.outcome, verdict.problem.cause) == ("failed", "gpu_oom")


async def test_where_the_script_is_lost_the_jobs_name_tells_a_dashboard_that_is_alone(seen):
    _, verdict, _ = await seen("", TENSORBOARD + LIMIT, "TIMEOUT", name="tensorboard.sh")
    assert verdict.outcome == "succeeded"


@pytest.mark.parametrize(
    ("script", "log", "state", "outcome"),
    [
        ("jupyter lab", traceback("ModuleNotFoundError: No module named 'jupyterlab'"), "FAILED", "failed"),
        ("jupyter lab\necho done", traceback("ModuleNotFoundError: No module named 'zmq'"), "COMPLETED", "failed"),
        ("tensorboard --logdir runs &\nwait", traceback("ImportError: no pkg_resources"), "COMPLETED", "failed"),
        ("vllm serve llama", VLLM + traceback("OSError: [Errno 98] Address already in use"), "FAILED", "failed"),
        ("python api.py\necho done", UVICORN + traceback("KeyError: 'x'") + "done\n", "COMPLETED", "failed"),
        ("jupyter lab", jupyter(), "OUT_OF_MEMORY", "failed"),
        ("jupyter lab", jupyter(), "NODE_FAIL", "failed"),
        ("jupyter lab", jupyter() + traceback(OOM) + notice(), "CANCELLED", "cancelled"),
        (
            "jupyter lab\necho done",
            jupyter() + traceback(OOM) + "[I ServerApp] Shutting down\n",
            "COMPLETED",
            "succeeded",
        ),
        ("vllm serve llama", VLLM + ENGINE_DEAD + "INFO:     Shutting down\n", "COMPLETED", "failed"),
        ("vllm serve llama", VLLM + ENGINE_DEAD + LIMIT, "TIMEOUT", "failed"),
        ("vllm serve llama", VLLM + reports(14) + LIMIT, "TIMEOUT", "failed"),
        ("vllm serve llama", VLLM + LIMIT + ENGINE_DEAD, "TIMEOUT", "succeeded"),
        ("while :; do vllm serve llama; done", VLLM + ENGINE_DEAD + VLLM + LIMIT, "TIMEOUT", "succeeded"),
    ],
    ids=lambda value: value[-30:],
)
async def test_a_service_fails_only_of_what_befalls_the_server_itself(seen, script, log, state, outcome):
    _, verdict, concerns = await seen(script, log, state, exit_code=int(state == "FAILED"))
    assert (verdict.outcome, bool(concerns), verdict.hang) == (outcome, outcome == "failed", None)
    assert not verdict.remedy or verdict.remedy.change not in ("time", "resume")


@pytest.mark.parametrize("script", ["vllm serve llama", "vllm serve llama &\npython ask.py"])
@pytest.mark.parametrize(
    "log",
    [reports(14), reports(14, running=27, waiting=0, queue="Pending"), reports(30, 40.5, after=850) + reports(14)],
    ids=["waiting", "running", "after work"],
)
async def test_an_engine_that_has_requests_and_makes_no_tokens_is_stalled(seen, script, log):
    reading, verdict, [concern] = await seen(script, VLLM + log)
    assert (reading.outlook, concern.kind, concern.title) == ("stalled", "stalled", "No tokens for 14m")
    assert verdict.remedy.verb == "requeue"


async def test_a_stall_of_an_engine_begins_at_the_same_moment_whenever_it_is_read(seen):
    log = VLLM + reports(14, after=20)
    early, late = [await seen("vllm serve llama", log, quiet_for=age) for age in (19, 3)]
    assert early.reading.silence.since == late.reading.silence.since


@pytest.mark.parametrize(
    "log",
    [
        reports(2),
        reports(14, tokens=0.1),
        reports(14, waiting=0),
        reports(14, after=70) + reports(1, 12.5),
        reports(14) + HEALTH.replace("GET /health", "POST /v1/completions"),
        "WARNING: a request was refused, which is no EngineDeadError at all\n",
    ],
    ids=["briefly", "slow", "idle", "recovered", "answered", "mentioned"],
)
async def test_an_engine_that_is_slow_idle_or_has_recovered_is_healthy(seen, log):
    _, verdict, concerns = await seen("vllm serve llama", VLLM + log, gpus=2)
    assert (verdict.problem, concerns) == (None, ())


@pytest.mark.parametrize(
    "line",
    [
        ENGINE_DEAD,
        "vllm.engine.async_llm_engine.AsyncEngineDeadError: Background loop has errored already.\n",
        "ERROR 11-13 01:39:13 client.py:250] RuntimeError('Engine loop has died')\n",
        "(EngineCore_DP0 pid=9) ERROR 03-01 11:00:00 [core.py:710] EngineCore encountered a fatal error.\n",
    ],
)
async def test_a_server_that_outlives_its_engine_needs_the_user(seen, line):
    _, verdict, [concern] = await seen("vllm serve llama", VLLM + line + HEALTH * 500)
    assert (verdict.outcome, verdict.problem.kind, concern.action) == ("running", "dead_engine", "cancel")


@pytest.mark.parametrize(("gpus", "minutes", "titles"), [(2, 70, ["Idle for 1h 10m"]), (2, 40, []), (0, 70, [])])
async def test_an_engine_that_holds_gpus_for_an_hour_without_a_request_needs_the_user(seen, gpus, minutes, titles):
    ago = minutes * 60 + 20
    log = VLLM + reports(1, 30.0, after=ago + 10) + reports(0, waiting=0, after=ago)
    _, _, concerns = await seen("vllm serve llama", log, quiet_for=ago, gpus=gpus)
    assert [concern.title for concern in concerns] == titles


@pytest.mark.parametrize(("gpus", "quiet_for", "is_measured"), [(1, 3000, True), (1, 600, False), (0, 30000, False)])
def test_slurm_is_asked_about_a_service_only_if_it_holds_gpus_and_has_long_been_quiet(gpus, quiet_for, is_measured):
    reading = Reading(role=Role.SERVICE, moved_at=50000 - quiet_for)
    assert may_be_idle(task("7", gpus=gpus), reading, 50000) == is_measured


async def test_a_service_has_a_notice_before_its_limit_and_no_remedy(seen):
    _, verdict, [concern] = await seen("jupyter lab", jupyter(), time_limit=7800)
    assert (concern.kind, concern.note) == ("ending", "save your work: Jupyter stops at its limit of 2h 10m")
    assert verdict.remedy is None


@pytest.mark.parametrize(("host", "node"), [("n2.cluster.org", "n2"), ("example.org", "n1"), ("10.1.2.3", "n1")])
async def test_the_node_is_one_of_the_jobs_own_and_the_last_port_counts(seen, host, node):
    taken = "[I ServerApp] The port 8888 is already in use, trying another port.\n"
    reading, _, _ = await seen("jupyter lab --port 8888", jupyter(8888) + taken + jupyter(8889, host))
    assert reading.service == Service("Jupyter", node, 8889)
    assert TOKEN not in repr(reading)


@pytest.mark.parametrize(
    ("log", "url"),
    [
        (jupyter(8888, page="lab?token=old") + jupyter(8889), f"http://here:1/lab?token={TOKEN}"),
        (jupyter(page="node/n1/8888/tree?token=..."), "http://here:1/node/n1/8888/tree"),
        (jupyter(host="(n1 or 127.0.0.1)", page=f"?token={TOKEN}"), f"http://here:1/?token={TOKEN}"),
        (jupyter().replace("http:", "https:") + TENSORBOARD, f"https://here:1/lab?token={TOKEN}"),
        (jupyter(page="\x1b]0;title\x07"), "http://here:1/"),
        (UVICORN.replace("8000", "8000@example.org/x"), "http://here:1/"),
        (GRADIO, "http://here:1/"),
        (UVICORN.replace("8000", "99999"), None),
        (STEPS, None),
    ],
)
def test_the_full_address_is_taken_from_a_logs_lines(log, url):
    address = address_in(log.splitlines())
    assert (address and address.url("here", 1)) == url
    assert TOKEN not in mask(log)


def listener(command, *ports, **fields):
    return Process(node="n1", pid=1, command=tuple(command.split()), ports=ports, **fields)


@pytest.mark.parametrize(
    ("processes", "found"),
    [
        ([listener("python viewer.py", 8050)], ("server", 8050)),
        ([listener("python viewer.py --port 41000", 41000)], ("server", 41000)),
        ([listener("python /env/bin/jupyter-lab", 41000), listener("python k.py", cpu=1)], ("Jupyter", 41000)),
        ([listener("wandb-core", 41000)], None),
        ([listener("python run.py", 23456, 41000)], None),
        ([listener("./solver", 1024, has_mpi=True)], None),
        ([listener("python run.py", 12355, size=4)], None),
        ([listener("python /env/bin/torchrun run.py", 29400)], None),
        ([listener("python run.py", 8000, cpu=1)], None),
    ],
)
def test_a_look_inside_tells_a_server_from_the_sockets_of_a_run(processes, found):
    assert server_among(processes) == (found and Service(found[0], "n1", found[1]))
