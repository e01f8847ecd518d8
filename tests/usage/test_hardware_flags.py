"""Each flag, and the healthy runs that look most like it."""

import base64
import gzip
import json

import pytest
from msgspec import structs

from svigil.backend.config.usage import UsageSettings
from svigil.backend.model.samples import Metric, NodeSample, NodeSamples, Recording
from svigil.backend.slurm.client import Site
from svigil.backend.usage.flags import Flagger
from svigil.backend.usage.recording import extended, summary
from svigil.backend.usage.saved_samples import with_samples
from tests.usage.accounts import FLAGGER, job, runs_of, step

G = 1 << 30
WORKS = {"gpu": 0.95, "gpu_memory_busy": 0.4, "gpu_power": 620, "gpu_power_limit": 700, "gpu_hot": 0, "gpu_braked": 0}
WORKS |= {"gpu_clock": 1980, "gpu_top_clock": 1980, "gpu_uncorrected": 0}
IDLES = WORKS | {"gpu": 0, "gpu_memory_busy": 0, "gpu_power": 70, "gpu_clock": 345}
SPINS = WORKS | {"gpu": 1, "gpu_memory_busy": 0, "gpu_power": 140}
WAITS_FOR_MEMORY = {"cycles": 12e9, "instructions": 4e9, "stalls": 9e9, "memory_traffic": 64 * 1e8}


def samples(values):
    """Of a list of them, or of six that are the same."""
    each = values if isinstance(values, list) else [values] * 6
    return tuple(NodeSample(10 * n, 10, {Metric(k): v for k, v in one.items()}) for n, one in enumerate(each, 1))


def flags(node=None, gpus=(), silent_since=None, flagger=FLAGGER):
    [run] = runs_of(job(tres=f"cpu=4,gres/gpu={len(gpus)},node=1"))
    each = {str(index): samples(values) for index, values in enumerate(gpus)}
    sampled = summary(Recording({"n1": NodeSamples(4, samples(node or {}), gpus=each)}))
    return flagger.run_flags(structs.replace(with_samples(run, sampled), silent_since=silent_since))


def test_a_run_that_waits_for_memory_gets_the_evidence_of_each_counter():
    assert flags(WAITS_FOR_MEMORY) == {
        "high_cpi": "3.00 cycles for each instruction",
        "stalled_cycles": "75% of its cycles stalled",
        "memory_bound": "25 cache misses in 1,000 instructions, about 6G/s",
    }


@pytest.mark.parametrize(
    ("node", "gpus", "expected"),
    [
        pytest.param(
            WAITS_FOR_MEMORY | {"instructions": 20e9, "stalls": 2e9, "memory_traffic": 2e10}, [], [], id="streams"
        ),
        pytest.param(WAITS_FOR_MEMORY | {"memory_traffic": 1e6}, [], ["high_cpi", "stalled_cycles"], id="divides"),
        pytest.param({"cycles": 12e9, "instructions": 4e9}, [], ["high_cpi"], id="on a CPU with few counters"),
        pytest.param({name: count / 100 for name, count in WAITS_FOR_MEMORY.items()}, [], [], id="mostly asleep"),
        pytest.param(WAITS_FOR_MEMORY | {"gpu": 0.95}, [WORKS], [], id="feeds a busy GPU"),
        pytest.param(
            [{"cycles": 1e8, "instructions": 1e7}] * 5 + [{"cycles": 12e9, "instructions": 24e9}] * 2,
            [],
            [],
            id="slow only while it hardly ran",
        ),
    ],
)
def test_counters_flag_only_what_they_show(node, gpus, expected):
    assert list(flags(node, gpus)) == expected


def test_thresholds_come_from_the_config():
    lenient = Flagger(UsageSettings(high_cpi=4, memory_bound=30, gpu_errors=2, gpu_throttled=1, idle_gpu=0), Site({}))
    ailing = WORKS | {"gpu_uncorrected": 2, "gpu_hot": 1, "gpu_clock": 900}
    assert list(flags(WAITS_FOR_MEMORY, flagger=lenient)) == ["stalled_cycles"]
    assert flags(gpus=[ailing, IDLES], flagger=lenient) == {}


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ([WORKS, IDLES], {"idle_gpu": "GPU 1 of n1: 0% busy while sampled, another 95%"}),
        (
            [WORKS, WORKS | {"gpu_hot": 1, "gpu_clock": 900}],
            {"gpu_throttled": "GPU 1 of n1 slowed by heat 100% of the time, at 900 of 1980 MHz"},
        ),
        (
            [[WORKS] * 5 + [WORKS | {"gpu_uncorrected": 1}]],
            {"gpu_errors": "GPU 0 of n1 has had 1 uncorrected ECC error, perhaps before this job"},
        ),
    ],
)
def test_the_gpu_at_fault_is_named(gpus, expected):
    assert flags(gpus=gpus) == expected


@pytest.mark.parametrize(
    "gpus",
    [
        pytest.param([WORKS | {"gpu_capped": 1, "gpu_power": 699, "gpu_clock": 1400}], id="at its power limit"),
        pytest.param([WORKS | {"gpu_hot": 1, "gpu_clock": 1965}], id="warm, at nearly its full clock"),
        pytest.param([[WORKS] * 5 + [WORKS | {"gpu_hot": 1, "gpu_clock": 900}] + [WORKS] * 5], id="hot for a moment"),
        pytest.param([WORKS | {"gpu_corrected": 40}], id="corrected errors"),
        pytest.param([[WORKS, IDLES] * 3, [IDLES, WORKS] * 3], id="a pipeline's stages in turn"),
        pytest.param([IDLES, IDLES], id="all idle, which is low_gpu's"),
        pytest.param([[WORKS] * 2, [IDLES] * 2], id="too few samples"),
        pytest.param([WORKS, {"gpu_temperature": 40}], id="a use that is not known"),
        pytest.param([SPINS], id="small kernels that make progress"),
    ],
)
def test_these_gpus_are_healthy(gpus):
    assert flags(gpus=gpus) == {}


def test_gpus_spin_if_they_are_busy_at_low_power_in_a_silence():
    hangs = [WORKS] * 3 + [SPINS] * 5
    found = flags(gpus=[hangs, hangs, [WORKS] * 3 + [IDLES] * 5], silent_since=35)
    assert found == {"gpu_spinning": "2 GPUs fully busy at 20% of full power for 40s, with no progress"}


@pytest.mark.parametrize(
    ("gpus", "silent_since"),
    [
        pytest.param([WORKS | {"gpu": 1}], 1, id="a long evaluation"),
        pytest.param([SPINS | {"gpu_memory_busy": 0.3}], 1, id="a frugal one"),
        pytest.param([SPINS | {"gpu_power": 650}], 1, id="arithmetic within its caches"),
        pytest.param([SPINS, WORKS], 1, id="waits for a rank that evaluates"),
        pytest.param([[SPINS] * 5 + [WORKS]], 1, id="has gone on"),
        pytest.param([SPINS], 100, id="sampled before the silence"),
        pytest.param([{"gpu": 1}], 1, id="power unknown"),
    ],
)
def test_this_silence_is_no_spin(gpus, silent_since):
    assert flags(gpus=gpus, silent_since=silent_since) == {}


def test_a_gpus_energy_and_errors_outlast_the_coarsening_of_a_long_recording():
    whole = samples([WORKS | {"gpu_uncorrected": int(n == 999)} for n in range(1000)])
    recording = extended(Recording(), [("n1", NodeSamples(4, (each,), gpus={"0": (each,)})) for each in whole])
    [gpu] = summary(recording).gpus
    assert len(recording.nodes["n1"].gpus["0"]) <= 360
    assert (gpu.energy, gpu.uncorrected) == (pytest.approx(620 * 10_000), 1)


def jobstats(uses, seconds=3600):
    node = {"total_memory": 16 * G, "used_memory": 8 * G, "total_time": 7200.0, "cpus": 4, "gpu_utilization": uses}
    text = json.dumps({"nodes": {"node1": node}, "total_time": seconds, "gpus": len(uses)})
    return "JS1:" + base64.b64encode(gzip.compress(text.encode())).decode()


def test_jobstats_names_an_idle_gpu_and_stands_in_for_what_slurm_lacks():
    [run] = runs_of(job(tres="cpu=4,gres/gpu=2,mem=16G,node=1", AdminComment=jobstats({"1": 90.0, "3": 0})))
    assert (run.cpu_efficiency, run.memory_efficiency, run.gpu_use) == (0.5, 0.5, 0.45)
    assert FLAGGER.run_flags(run) == {"idle_gpu": "GPU 3 of node1: 0% busy over the whole run, another 90%"}


def test_jobstats_mean_of_gpu_use_outweighs_accountings_peak():
    record = job(tres="cpu=4,gres/gpu=1,mem=16G,node=1", AdminComment=jobstats({"0": 12}))
    [run] = runs_of(record, step(use="cpu=03:00:00,mem=9G,gres/gpuutil=100"))
    assert (FLAGGER.run_flags(run), run.memory) == ({"low_gpu": "1 GPU 12% busy on average"}, 9 * G)


@pytest.mark.parametrize(
    "comment",
    [
        "JS1:Short",
        "JS1:None",
        "JS1:é",
        "drained",
        jobstats({"0": 5})[:-30],
        jobstats({"0": "x"}),
        jobstats({"0": 5}, 90),
    ],
)
def test_a_comment_that_is_broken_or_of_another_attempt_tells_nothing(comment):
    [run] = runs_of(job(AdminComment=comment))
    assert (run.jobstats, run.cpu_time) == (None, None)
