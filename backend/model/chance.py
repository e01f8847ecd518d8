"""Whether failures gather in one part of the runs by chance."""

import math


def chance_of(failed: int, runs: int, all_failed: int, all_runs: int) -> float:
    """Return the chance that so many failures, or more, fall on these runs if they fall at random."""

    def log_of_ways(count: int, among: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(count + 1) - math.lgamma(among - count + 1)

    possible = range(max(failed, all_failed - (all_runs - runs)), min(runs, all_failed) + 1)
    whole = log_of_ways(all_failed, all_runs)
    return sum(math.exp(log_of_ways(n, runs) + log_of_ways(all_failed - n, all_runs - runs) - whole) for n in possible)
