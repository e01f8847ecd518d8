import pytest

from svigil.backend.model.jobs import Task
from svigil.backend.model.samples import Metric, NodeSample, NodeSamples, Recording
from svigil.tui.view.samples import MODES, figures_of, stacked, unplotted_rows
from svigil.tui.widgets.chart import as_text

TASK = Task(id="7", job_id="7", started=0)


def recording(nodes, **values):
    def node(number):
        rates = {Metric(name): value * (number + 1) for name, value in values.items()}
        return NodeSamples(4, tuple(NodeSample(at, 10, rates) for at in (10, 20, 30)), {Metric.METADATA: "no Lustre"})

    return Recording({f"gpu{number:03}": node(number) for number in range(nodes)})


def test_of_many_nodes_the_two_extremes_are_named():
    [plot] = figures_of(recording(200, cpu=0.01), TASK, "lines")
    assert [series.name for series in plot.series if series.name] == ["least: gpu000", "most: gpu199"]


def test_the_band_runs_from_the_10th_to_the_90th_percentile():
    [plot] = figures_of(recording(11, cpu=1), TASK, "band")
    assert (plot.band[0], plot.series[0].points[0]) == ((10, 2, 10), (10, 6))


def test_a_source_that_stayed_at_zero_is_told_from_one_that_is_absent():
    quiet = recording(2, cpu=0, network=0)
    lines = ["".join(text for text, _ in row).split() for row in unplotted_rows(quiet, 80)]
    assert lines == [["At", "0:", "Network"], ["Absent:", "no", "Lustre"]]
    assert [plot.title for plot in figures_of(quiet, TASK, "lines")] == ["CPU, cores"]


@pytest.mark.parametrize("mode", MODES)
def test_every_source_is_drawn_in_its_own_unit(mode):
    everything = recording(2, gpu=0.4, gpu_memory=40 << 30, infiniband=5 << 20, metadata=90_000)
    text = "\n".join(as_text(plot, 80, tall) for plot, tall in stacked(figures_of(everything, TASK, mode), 30))
    assert all(label in text for label in ("100%", "100G", "10M", "200k"))
