"""`[usage]`: when a job is flagged."""

from typing import Annotated

from svigil.backend.config.table import Duration, Table, about


class UsageSettings(Table, frozen=True):
    judge_after: Annotated[
        Duration | None,
        about("Shorter runs are not flagged. Unset: ten of the site's accounting intervals, at most 5 minutes."),
    ] = None
    low_cpu: Annotated[float, about("Flag CPU use below this share of the cores.", least=0)] = 0.25
    low_gpu: Annotated[float, about("Flag GPU use below this share.", least=0)] = 0.3
    memory_overasked: Annotated[float, about("Flag a peak below this share of the memory asked for.", least=0)] = 0.25
    memory_near_limit: Annotated[float, about("Flag a peak above this share of a node's limit.", least=0)] = 0.9
    oversubscribed: Annotated[float, about("Flag more busy threads for each core than this.", least=1)] = 1.25
    imbalance: Annotated[float, about("Flag nodes whose rates differ by more (deviation over mean).", least=0)] = 0.25
    metadata_storm: Annotated[float, about("Flag more Lustre operations a second on a node.", least=0)] = 100_000
    high_cpi: Annotated[float, about("Flag more cycles for each instruction.", least=0)] = 1.0
    stalled_cycles: Annotated[float, about("Flag a higher share of stalled cycles.", least=0)] = 0.5
    memory_bound: Annotated[float, about("Flag more last-level cache misses in 1,000 instructions.", least=0)] = 10
    idle_gpu: Annotated[float, about("Flag a GPU that is less busy while another works.", least=0)] = 0.05
    gpu_throttled: Annotated[float, about("Flag a GPU that is slowed for more of the time.", least=0)] = 0.25
    gpu_errors: Annotated[int, about("Flag a GPU with more uncorrected ECC errors.", least=0)] = 0
    gpu_spinning: Annotated[float, about("Flag a silent job's busy GPUs below this share of power.", least=0)] = 0.35
    headroom: Annotated[float, about("The share added to the worst task for the next request.", least=0)] = 0.2
    sample_every: Annotated[Duration, about("How often the sampler looks at each node; 1s at least.")] = Duration(10)
    cpu_counters: Annotated[bool, about("Whether the sampler uses the CPU's counters.")] = True
