"""Samples gathered into a recording of bounded size, and what it comes to."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import ceil
from statistics import fmean, pstdev

from msgspec import structs

from svigil.backend.model.samples import (
    Crowding,
    Imbalance,
    Metric,
    NodeSample,
    NodeSamples,
    ProcessUse,
    Recording,
    Sampled,
)
from svigil.backend.usage.counts import counted_in, with_ratios
from svigil.backend.usage.gpus import gpus_in, spin_in
from svigil.backend.usage.series import Samples, has, mean, peak

MOST_SAMPLES = 20_000  # of all nodes and GPUs together
MOST_PROCESSES = 512
MOST_EACH = 360
LEAST_EACH = 16
IDLE = 0.02  # of a core or GPU; nodes that all do less have nothing to balance
GAP = 5  # seconds
_PEAKS = (Metric.MEMORY, Metric.GPU_MEMORY, Metric.GPU_CORRECTED, Metric.GPU_UNCORRECTED)


def extended(recording: Recording, additions: Iterable[tuple[str, NodeSamples]]) -> Recording:
    """With later samples. A recording that grows too long becomes coarser, and still covers the whole time."""
    nodes = dict(recording.nodes)
    grain = recording.grain

    def joined(old: Samples, new: Samples) -> Samples:
        return old[:-1] + _merged(old[-1:] + new, grain)

    for name, new in additions:
        old = nodes.get(name, NodeSamples(0, ()))
        gpus = old.gpus | {index: joined(old.gpus.get(index, ()), each) for index, each in new.gpus.items()}
        processes = new.processes[: max(LEAST_EACH, MOST_PROCESSES // max(1, len(nodes)))]
        nodes[name] = NodeSamples(new.cores, joined(old.samples, new.samples), new.absent, gpus, processes)
    series = sum(1 + len(node.gpus) for node in nodes.values())
    most = max(LEAST_EACH, min(MOST_EACH, MOST_SAMPLES // max(1, series)))
    while any(len(node.samples) > most for node in nodes.values()):
        grain *= 2
        nodes = {name: _changed(node, partial(_merged, grain=grain)) for name, node in nodes.items()}
    return Recording(nodes, grain)


def _changed(node: NodeSamples, change: Callable[[Samples], Samples]) -> NodeSamples:
    gpus = {index: change(samples) for index, samples in node.gpus.items()}
    return structs.replace(node, samples=change(node.samples), gpus=gpus)


def _merged(samples: Sequence[NodeSample], grain: float) -> tuple[NodeSample, ...]:
    slots: dict[float, list[NodeSample]] = defaultdict(list)
    for sample in samples:
        slots[ceil(sample.at / grain) * grain].append(sample)
    return tuple(
        NodeSample(
            at,
            sum(sample.seconds for sample in slot),
            {
                metric: peak(slot, metric) if metric in _PEAKS else mean(slot, metric)
                for metric in {metric for sample in slot for metric in sample.values}
            },
        )
        for at, slot in slots.items()
    )


def by_time(recording: Recording, metric: Metric) -> dict[float, dict[str, float]]:
    """Each node's value at each moment, oldest first."""
    moments: dict[float, dict[str, float]] = defaultdict(dict)
    for name, node in recording.nodes.items():
        for sample in node.samples:
            values = with_ratios(sample.values) if metric in (Metric.CPI, Metric.STALLED_SHARE) else sample.values
            if metric in values:
                moments[sample.at][name] = values[metric]
    return dict(sorted(moments.items()))


def latest_stretch(recording: Recording) -> Recording:
    """The samples since the last time when nothing was sampling."""
    start = reached = 0.0
    for begun, ended in sorted((s.at - s.seconds, s.at) for node in recording.nodes.values() for s in node.samples):
        start = begun if begun > reached + 2 * recording.grain + GAP else start
        reached = max(reached, ended)
    nodes = {
        name: _changed(node, lambda samples: tuple(sample for sample in samples if sample.at >= start))
        for name, node in recording.nodes.items()
    }
    return Recording({name: node for name, node in nodes.items() if node.samples})


def by_gpu(recording: Recording) -> Recording:
    """With each GPU in the place of a node."""
    many = len(recording.nodes) > 1
    return Recording(
        {
            f"{name}:{index}" if many else f"GPU {index}": NodeSamples(0, samples)
            for name, node in recording.nodes.items()
            for index, samples in node.gpus.items()
            if samples
        }
    )


def absent(recording: Recording) -> dict[Metric, str]:
    """The sources that some node lacks, and why. The nodes are named unless all lack it."""
    found = {}
    for metric in Metric:
        if lacking := {name: node.absent[metric] for name, node in recording.nodes.items() if metric in node.absent}:
            name, why = next(iter(lacking.items()))
            more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
            found[metric] = why if len(lacking) == len(recording.nodes) else f"{why} on {name}{more}"
    return found


def summary(recording: Recording) -> Sampled:
    """A node's first and last samples count for peaks only: they may straddle a start or an end."""
    nodes = recording.nodes
    inner = {name: node.samples[1:-1] for name, node in nodes.items() if len(node.samples) > 2}
    everything = [sample for node in nodes.values() for sample in node.samples]
    gpu_use = [mean(samples, Metric.GPU) for samples in inner.values() if has(samples, Metric.GPU)]
    crowds = (
        Crowding(name, mean(samples, Metric.PROCESSES), mean(samples, Metric.THREADS), nodes[name].cores)
        for name, samples in inner.items()
        if nodes[name].cores and has(samples, Metric.THREADS)
    )
    storms = ((name, peak(n.samples, Metric.METADATA)) for name, n in nodes.items() if has(n.samples, Metric.METADATA))
    imbalances = (found for metric in (Metric.CPU, Metric.GPU) if (found := _imbalance(recording, inner, metric)))
    return Sampled(
        seconds=max((sum(sample.seconds for sample in node.samples) for node in nodes.values()), default=0),
        node_memory=peak(everything, Metric.MEMORY) if has(everything, Metric.MEMORY) else None,
        gpu_use=fmean(gpu_use) if gpu_use else None,
        imbalance=max(imbalances, key=lambda found: found.ratio, default=None),
        crowding=max(crowds, key=lambda crowd: crowd.threads / crowd.cores, default=None),
        metadata=max(storms, key=lambda storm: storm[1], default=None),
        absent=absent(recording),
        counted=counted_in(list(inner.values())),
        gpus=gpus_in(recording),
        spin=spin_in(latest_stretch(recording)),
        processes=processes_in(recording),
    )


def processes_in(recording: Recording) -> tuple[ProcessUse, ...]:
    """The busiest, in the order of their ranks. Launchers come last."""
    found = [structs.replace(each, node=name) for name, node in recording.nodes.items() for each in node.processes]
    busiest = sorted(found, key=lambda each: -each.cpu)[:MOST_PROCESSES]
    return tuple(sorted(busiest, key=lambda each: (each.rank is None, each.rank, each.node, each.pid)))


def _imbalance(recording: Recording, inner: dict[str, tuple[NodeSample, ...]], metric: Metric) -> Imbalance | None:
    # CPU use is taken for each core, or a node that was given fewer would seem to lag.
    size = {name: (node.cores or 1) if metric is Metric.CPU else 1 for name, node in recording.nodes.items()}
    trimmed = Recording({name: NodeSamples(0, samples) for name, samples in inner.items() if has(samples, metric)})
    ratios = []
    for rates in by_time(trimmed, metric).values():
        if len(rates) > 1:
            shares = [rate / size[name] for name, rate in rates.items()]
            ratios.append(pstdev(shares) / fmean(shares) if max(rates.values()) >= IDLE else 0)
    if not ratios:
        return None
    means = {name: mean(node.samples, metric) / size[name] for name, node in trimmed.nodes.items()}
    lagging = min(means, key=means.__getitem__)
    return Imbalance(fmean(ratios), metric, lagging, means.pop(lagging), fmean(means.values()))
