"""What holds for wandb's history, whether it comes from a file or from the server."""

import math
from collections.abc import Iterable, Mapping

from svigil.backend.trackers.run import MetricRow

FLUSH = 15  # seconds for which wandb holds its writes back


def as_rows(records: Iterable[Mapping[str, float]]) -> list[MetricRow]:
    """The names that begin with an underscore are wandb's own, and no metrics. Shared mode counts no steps."""
    return [
        MetricRow(
            step=record.get("_step", record.get("_runtime", math.nan)),
            time=record.get("_timestamp", math.nan),
            metrics={name: value for name, value in record.items() if not name.startswith("_")},
        )
        for record in records
    ]
