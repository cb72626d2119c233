"""Expires unlabeled recordings, compacts closed journals and upgrades the model. It prints one JSON event a line.

It is a separate process at idle priority, so that the daemon neither imports pyarrow nor waits for compaction.
"""

import sys

import psutil

from wearer.common.home import Home
from wearer.outputs.log import create_log_sink
from wearer.protocol.events import ExpiredEvent, WarningEvent
from wearer.services.models import upgrade_active_model
from wearer.storage.archive import Archive
from wearer.storage.maintenance import compact_journals, expire_recordings


def run_maintenance(home: Home, max_age_days: float) -> None:
    """If `max_age_days` is 0, no recording expires."""
    psutil.Process().nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
    write_event = create_log_sink(json=True).handle_event
    with Archive(home, lambda message: write_event(WarningEvent(message=message))) as archive:
        for recording_id in expire_recordings(archive, max_age_days) if max_age_days else ():
            write_event(ExpiredEvent(message=f"the unlabelled recording {recording_id} has expired, and was deleted"))
        compact_journals(archive)
        upgrade_active_model(archive)


if __name__ == "__main__":
    run_maintenance(Home(sys.argv[1], create=False), float(sys.argv[2]))
