"""One metric over some samples, not all of which need have it."""

from collections.abc import Sequence
from statistics import fmean

from svigil.backend.model.samples import Metric, NodeSample

Samples = tuple[NodeSample, ...]
FEWEST = 3  # samples that can be judged


def has(samples: Sequence[NodeSample], metric: Metric) -> bool:
    return any(metric in sample.values for sample in samples)


def mean(samples: Sequence[NodeSample], metric: Metric) -> float:
    having = [sample for sample in samples if metric in sample.values]
    return fmean([sample.values[metric] for sample in having], [sample.seconds or 1 for sample in having])


def peak(samples: Sequence[NodeSample], metric: Metric) -> float:
    return max(sample.values[metric] for sample in samples if metric in sample.values)
