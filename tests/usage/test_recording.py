import pytest

from svigil.backend.model.samples import Metric, NodeSample, NodeSamples, Recording
from svigil.backend.usage.recording import MOST_EACH, absent, extended, latest_stretch, summary
from svigil.backend.usage.saved_samples import with_samples
from tests.usage.accounts import FLAGGER, job, runs_of


def node(cores=1, absent=None, **series):
    rows = enumerate(zip(*series.values(), strict=True), 1)
    samples = (NodeSample(10.0 * n, 10, dict(zip(map(Metric, series), row, strict=True))) for n, row in rows)
    return NodeSamples(cores, tuple(samples), absent or {})


def flags(**nodes):
    [run] = runs_of(job(tres="cpu=4,gres/gpu=2,node=2"))
    return FLAGGER.run_flags(with_samples(run, summary(Recording(nodes))))


def test_imbalance_is_deviation_over_mean_averaged_over_time():
    found = summary(Recording({"a": node(cpu=[0, 1, 1, 0]), "b": node(cpu=[1, 0.5, 1, 1])})).imbalance
    assert (found.ratio, found.node) == (pytest.approx((0.25 / 0.75 + 0) / 2), "b")


def test_the_lagging_node_is_named():
    found = flags(a=node(cpu=[1] * 4), b=node(cpu=[0.1] * 4), c=node(cpu=[1] * 4))
    assert found == {"imbalance": "b lags: its cores are 10% busy, the others' 100% (deviation over mean 0.61)"}


def test_a_node_whose_gpus_idle_lags_although_its_cores_spin():
    found = flags(a=node(cpu=[1] * 3, gpu=[0.9] * 3), b=node(cpu=[1] * 3, gpu=[0.1] * 3))
    assert found["imbalance"].startswith("b lags: its GPUs are 10% busy")


@pytest.mark.parametrize(
    "nodes",
    [
        pytest.param({"a": node(cpu=[1, 0, 1, 0])}, id="one node"),
        pytest.param({"a": node(cpu=[1, 1, 1]), "b": node(cpu=[0, 1, 0])}, id="only at the start and end"),
        pytest.param({"a": node(cpu=[1, 1]), "b": node(cpu=[0, 0])}, id="too few samples"),
        pytest.param({"a": node(cpu=[0.004] * 4), "b": node(cpu=[0] * 4)}, id="both idle"),
        pytest.param({"a": node(3, cpu=[3] * 4), "b": node(1, cpu=[1] * 4)}, id="given different numbers of cores"),
    ],
)
def test_this_is_no_imbalance(nodes):
    assert flags(**nodes) == {}


@pytest.mark.parametrize(("rate", "flagged"), [(100_000, False), (100_001, True)])
def test_a_metadata_storm_is_above_100000_operations_a_second_on_one_node(rate, flagged):
    found = flags(a=node(metadata=[60_000] * 3), b=node(metadata=[5, rate, 5]))
    assert found == ({"metadata_storm": "100,001 Lustre operations a second on b"} if flagged else {})


def test_more_busy_threads_than_cores_are_oversubscribed():
    found = flags(a=node(4, processes=[4] * 3, threads=[32] * 3), b=node(4, processes=[4] * 3, threads=[4] * 3))
    assert found == {"oversubscribed": "4 processes with 8 busy threads each on 4 cores of a"}


def test_sampled_gpu_use_is_a_mean():
    assert flags(a=node(gpu=[1, 0.1, 0.3, 1])) == {"low_gpu": "2 GPUs 20% busy on average while sampled"}


def test_a_long_recording_grows_coarser_but_keeps_its_mean_and_its_peak():
    recording, count = Recording(), 3000
    whole = node(cpu=[n % 2 for n in range(count)], memory=[9 if n == 700 else 1 for n in range(count)])
    for sample in whole.samples:
        recording = extended(recording, [("a", NodeSamples(1, (sample,)))])
    samples = recording.nodes["a"].samples
    assert MOST_EACH / 2 <= len(samples) <= MOST_EACH
    assert sum(each.values[Metric.CPU] * each.seconds for each in samples) == pytest.approx(count * 5)
    assert (summary(recording).seconds, summary(recording).node_memory) == (count * 10, 9)


def test_plots_do_not_bridge_a_time_when_nothing_was_sampling():
    later = NodeSamples(1, (NodeSample(500, 10, {}), NodeSample(510, 10, {})))
    recording = extended(Recording({"a": node(cpu=[1] * 3)}), [("a", later)])
    assert latest_stretch(recording).nodes == {"a": later}


def test_a_source_that_only_some_nodes_lack_names_them():
    lustre, both = {Metric.METADATA: "no Lustre"}, {Metric.METADATA: "no Lustre", Metric.GPU: "no nvidia-smi"}
    recording = Recording({"a": node(absent=lustre, cpu=[1]), "b": node(absent=both, cpu=[1])})
    assert absent(recording) == {Metric.GPU: "no nvidia-smi on b", Metric.METADATA: "no Lustre"}
