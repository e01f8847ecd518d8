"""Samples gathered into a recording of bounded size, and what it comes to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from statistics import fmean, pstdev

from msgspec import structs

from svigil.backend.model.samples import Crowding, Imbalance, Metric, NodeSample, NodeSamples, Recording, Sampled

MOST_SAMPLES = 20_000  # of all nodes together
MOST_EACH = 360
LEAST_EACH = 16
IDLE = 0.02  # of a core or GPU; nodes that all do less have nothing to balance
GAP = 5  # seconds
_PEAKS = (Metric.MEMORY, Metric.GPU_MEMORY)


def extended(recording: Recording, additions: Iterable[tuple[str, NodeSamples]]) -> Recording:
    """With later samples. A recording that grows too long becomes coarser, and still covers the whole time."""
    nodes = dict(recording.nodes)
    grain = recording.grain
    for name, new in additions:
        old = nodes[name].samples if name in nodes else ()
        nodes[name] = NodeSamples(new.cores, old[:-1] + _merged(old[-1:] + new.samples, grain), new.absent)
    most = max(LEAST_EACH, min(MOST_EACH, MOST_SAMPLES // max(1, len(nodes))))
    while any(len(node.samples) > most for node in nodes.values()):
        grain *= 2
        nodes = {name: NodeSamples(n.cores, _merged(n.samples, grain), n.absent) for name, n in nodes.items()}
    return Recording(nodes, grain)


def _merged(samples: Sequence[NodeSample], grain: float) -> tuple[NodeSample, ...]:
    slots: dict[float, list[NodeSample]] = defaultdict(list)
    for sample in samples:
        slots[ceil(sample.at / grain) * grain].append(sample)
    return tuple(
        NodeSample(
            at,
            sum(sample.seconds for sample in slot),
            {
                metric: _peak(slot, metric) if metric in _PEAKS else _mean(slot, metric)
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
            if metric in sample.values:
                moments[sample.at][name] = sample.values[metric]
    return dict(sorted(moments.items()))


def latest_stretch(recording: Recording) -> Recording:
    """The samples since the last time when nothing was sampling."""
    start = reached = 0.0
    for begun, ended in sorted((s.at - s.seconds, s.at) for node in recording.nodes.values() for s in node.samples):
        start = begun if begun > reached + 2 * recording.grain + GAP else start
        reached = max(reached, ended)
    nodes = {name: tuple(s for s in node.samples if s.at >= start) for name, node in recording.nodes.items()}
    return Recording({name: structs.replace(recording.nodes[name], samples=own) for name, own in nodes.items() if own})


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
    gpu_use = [_mean(samples, Metric.GPU) for samples in inner.values() if _has(samples, Metric.GPU)]
    crowds = (
        Crowding(name, _mean(samples, Metric.PROCESSES), _mean(samples, Metric.THREADS), nodes[name].cores)
        for name, samples in inner.items()
        if nodes[name].cores and _has(samples, Metric.THREADS)
    )
    storms = (
        (name, _peak(n.samples, Metric.METADATA)) for name, n in nodes.items() if _has(n.samples, Metric.METADATA)
    )
    imbalances = (found for metric in (Metric.CPU, Metric.GPU) if (found := _imbalance(recording, inner, metric)))
    return Sampled(
        seconds=max((sum(sample.seconds for sample in node.samples) for node in nodes.values()), default=0),
        node_memory=_peak(everything, Metric.MEMORY) if _has(everything, Metric.MEMORY) else None,
        gpu_use=fmean(gpu_use) if gpu_use else None,
        imbalance=max(imbalances, key=lambda found: found.ratio, default=None),
        crowding=max(crowds, key=lambda crowd: crowd.threads / crowd.cores, default=None),
        metadata=max(storms, key=lambda storm: storm[1], default=None),
        absent=absent(recording),
    )


def _imbalance(recording: Recording, inner: dict[str, tuple[NodeSample, ...]], metric: Metric) -> Imbalance | None:
    # CPU use is taken for each core, or a node that was given fewer would seem to lag.
    size = {name: (node.cores or 1) if metric is Metric.CPU else 1 for name, node in recording.nodes.items()}
    trimmed = Recording({name: NodeSamples(0, samples) for name, samples in inner.items() if _has(samples, metric)})
    ratios = []
    for rates in by_time(trimmed, metric).values():
        if len(rates) > 1:
            shares = [rate / size[name] for name, rate in rates.items()]
            ratios.append(pstdev(shares) / fmean(shares) if max(rates.values()) >= IDLE else 0)
    if not ratios:
        return None
    means = {name: _mean(node.samples, metric) / size[name] for name, node in trimmed.nodes.items()}
    lagging = min(means, key=means.__getitem__)
    return Imbalance(fmean(ratios), metric, lagging, means.pop(lagging), fmean(means.values()))


def _has(samples: Sequence[NodeSample], metric: Metric) -> bool:
    return any(metric in sample.values for sample in samples)


def _mean(samples: Sequence[NodeSample], metric: Metric) -> float:
    having = [sample for sample in samples if metric in sample.values]
    return fmean([sample.values[metric] for sample in having], [sample.seconds or 1 for sample in having])


def _peak(samples: Sequence[NodeSample], metric: Metric) -> float:
    return max(sample.values[metric] for sample in samples if metric in sample.values)
