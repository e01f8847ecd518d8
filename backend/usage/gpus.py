"""What each GPU's samples come to."""

from itertools import takewhile

from svigil.backend.model.samples import GpuUse, Metric, NodeSample, Recording, Spin
from svigil.backend.usage.series import FEWEST, Samples, has, mean, peak

FULLY_BUSY = 0.95
HARDLY = 0.05  # of the time
STEADY = 0.1  # of its power limit, by which a spinning GPU's draw may vary


def gpus_in(recording: Recording) -> tuple[GpuUse, ...]:
    nodes = sorted(recording.nodes.items())
    return tuple(_use(name, index, samples) for name, node in nodes for index, samples in node.gpus.items())


def _use(node: str, index: str, samples: Samples) -> GpuUse:
    def average(metric: Metric) -> float | None:
        return mean(samples[1:-1], metric) if has(samples[1:-1], metric) else None

    def highest(metric: Metric) -> float | None:
        return peak(samples, metric) if has(samples, metric) else None

    joules = [
        sample.values[Metric.GPU_POWER] * sample.seconds for sample in samples if Metric.GPU_POWER in sample.values
    ]
    return GpuUse(
        node=node,
        index=index,
        use=average(Metric.GPU),
        memory=highest(Metric.GPU_MEMORY),
        memory_limit=highest(Metric.GPU_MEMORY_LIMIT),
        power=average(Metric.GPU_POWER),
        power_limit=highest(Metric.GPU_POWER_LIMIT),
        energy=sum(joules) if joules else None,
        clock=average(Metric.GPU_CLOCK),
        top_clock=highest(Metric.GPU_TOP_CLOCK),
        temperature=highest(Metric.GPU_TEMPERATURE),
        capped=average(Metric.GPU_CAPPED),
        hot=average(Metric.GPU_HOT),
        braked=average(Metric.GPU_BRAKED),
        corrected=highest(Metric.GPU_CORRECTED),
        uncorrected=highest(Metric.GPU_UNCORRECTED),
    )


def spin_in(recording: Recording) -> Spin | None:
    """While any GPU does real work, the others may be waiting for it with good reason."""
    stretches = [_last_stretch(samples) for node in recording.nodes.values() for samples in node.gpus.values()]
    busy = [stretch for stretch in stretches if stretch and not _idles(stretch[0])]
    if not busy or any(len(stretch) < FEWEST for stretch in stretches):
        return None
    return Spin(
        since=max(stretch[-1].at for stretch in stretches),
        until=min(stretch[0].at for stretch in stretches),
        gpus=len(busy),
        power=max(_power_share(sample) for stretch in busy for sample in stretch),
    )


def _last_stretch(samples: Samples) -> list[NodeSample]:
    """The latest first, for as long as it did nothing but idle, or nothing but spin."""
    if not samples or _idles(samples[-1]):
        return list(takewhile(_idles, reversed(samples)))

    def spins(sample: NodeSample) -> bool:
        values = sample.values
        return (
            values.get(Metric.GPU, 0) >= FULLY_BUSY
            and values.get(Metric.GPU_MEMORY_BUSY, 0) <= HARDLY
            and bool(values.get(Metric.GPU_POWER) and values.get(Metric.GPU_POWER_LIMIT))
            and abs(_power_share(sample) - _power_share(samples[-1])) <= STEADY
        )

    return list(takewhile(spins, reversed(samples)))


def _idles(sample: NodeSample) -> bool:
    return sample.values.get(Metric.GPU, 1) <= HARDLY


def _power_share(sample: NodeSample) -> float:
    return sample.values[Metric.GPU_POWER] / sample.values[Metric.GPU_POWER_LIMIT]
