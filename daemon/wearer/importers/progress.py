"""Progress messages for input of unknown length."""

import time
from collections.abc import Iterable, Iterator, Sized

from wearer.common.progress import MessageCallback

REPORT_INTERVAL_S = 3.0


def track_batches[T: Sized | None](
    batches: Iterable[T], description: str, on_message: MessageCallback, unit: str = "rows"
) -> Iterator[T]:
    """Yield `batches`, and pass their cumulative length in `unit` to `on_message` every `REPORT_INTERVAL_S`."""
    count, next_report_time = 0, time.monotonic() + REPORT_INTERVAL_S
    for batch in batches:
        yield batch
        count += 0 if batch is None else len(batch)
        if time.monotonic() >= next_report_time:
            on_message(f"{description}: {count:,} {unit} so far")
            next_report_time = time.monotonic() + REPORT_INTERVAL_S
