"""What the CPUs' counts come to."""

from collections.abc import Sequence

from svigil.backend.model.samples import Counted, Metric
from svigil.backend.model.usage import share
from svigil.backend.probe.node.cpu_events import CACHE_LINE
from svigil.backend.usage.series import Samples, has, mean

AWAKE = 5e7  # cycles a second; the ratios of a job that does less are those of its waking up


def with_ratios(values: dict[Metric, float]) -> dict[Metric, float]:
    cycles = values.get(Metric.CYCLES, 0)
    if cycles < AWAKE:
        return values
    ratios = {}
    if values.get(Metric.INSTRUCTIONS):
        ratios[Metric.CPI] = cycles / values[Metric.INSTRUCTIONS]
    if Metric.STALLS in values:
        ratios[Metric.STALLED_SHARE] = min(1, values[Metric.STALLS] / cycles)
    return values | ratios


def counted_in(nodes: Sequence[Samples]) -> Counted | None:
    def total(metric: Metric) -> float | None:
        """None unless each node has it, since a part would pass for the whole."""
        return sum(mean(each, metric) for each in nodes) if all(has(each, metric) for each in nodes) else None

    def ratio(part: Metric, whole: Metric) -> float | None:
        """Of the sums, so that a busy moment weighs more than an idle one."""
        both = [sample for each in nodes for sample in each if part in sample.values and whole in sample.values]
        return share(mean(both, part), mean(both, whole)) if both else None

    cycles = sum(mean(each, Metric.CYCLES) for each in nodes if has(each, Metric.CYCLES))
    cpi = ratio(Metric.CYCLES, Metric.INSTRUCTIONS)
    if cycles < AWAKE or cpi is None:
        return None
    stalled = ratio(Metric.STALLS, Metric.CYCLES)
    return Counted(
        cycles=cycles,
        cpi=cpi,
        stalled_share=stalled and min(1, stalled),
        flops=total(Metric.FLOPS),
        memory_traffic=total(Metric.MEMORY_TRAFFIC),
        misses=share(ratio(Metric.MEMORY_TRAFFIC, Metric.INSTRUCTIONS), CACHE_LINE / 1000),
    )
