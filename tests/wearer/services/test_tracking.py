"""Votes are written as one character a second: `A` names A, `a` is listening with A leading, `?` is unknown with A
leading, `_` is an unusable block, and a space is a second without samples."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearer.protocol.events import BlockEvent, VoteEvent
from wearer.services.history_capture import StreamHistory
from wearer.services.tracking import WearerTracker


def add_vote(tracker, time_s, symbol):
    if symbol == " ":
        return []
    best, user = {"?": "A", "_": None}.get(symbol, symbol.upper()), symbol if symbol.isupper() else None
    state = "identified" if user else "unknown" if symbol == "?" else "listening"
    return tracker.add_vote(BlockEvent("s", time_s, best, [], {}), VoteEvent("s", time_s, best, user, 1, state, {}), 1)


def track_votes(symbols):
    tracker = WearerTracker("s")
    changes = [event for time_s, symbol in enumerate(symbols, 1) for event in add_vote(tracker, time_s, symbol)]
    return changes + tracker.end_wear(), [(x.person_id, x.start_s, x.end_s) for x in tracker.intervals]


@pytest.mark.parametrize(
    ("symbols", "expected_users", "expected_intervals"),
    [
        ("a" * 10 + "A" * 20, ["A", None], [("A", 0, 30)]),
        ("A" * 20 + "a" * 25 + "A" * 10, ["A", None], [("A", 0, 55)]),
        ("A" * 20 + "BB" + "A" * 10, ["A", None], [("A", 0, 32)]),
        ("A" * 20 + "b" * 8 + "B" * 12, ["A", "B", None], [("A", 0, 20), ("B", 20, 40)]),
        ("A" * 20 + "    " + "b" * 4 + "B" * 12, ["A", "B", None], [("A", 0, 20), ("B", 24, 40)]),
        ("A" * 20 + "a" * 40 + "A" * 10, ["A", None, "A", None], [("A", 0, 70)]),
        ("A" * 20 + "?" * 18 + "A" * 12, ["A", None, "A", None], [("A", 0, 20), (None, 20, 28), ("A", 28, 50)]),
        ("A" * 20 + "?" * 30, ["A", None], [("A", 0, 20), (None, 20, 50)]),
        ("?" * 40 + "a" * 5 + "A" * 15, ["A", None], [(None, 0, 30), ("A", 30, 60)]),
        ("a" * 30 + "___" + "a" * 5 + "A" * 12, ["A", None], [(None, 0, 33), ("A", 33, 50)]),
        ("a" * 300 + "A" * 20, ["A", None], [(None, 0, 291), ("A", 291, 320)]),
        ("A" * 20 + "_" * 60, ["A", None], [("A", 0, 20)]),
        ("A" * 20 + " " * 60 + "A" * 10, ["A", None, "A", None], [("A", 0, 20), ("A", 80, 90)]),
        ("_" * 30, [], []),
    ],
)
def test_changes_are_debounced_and_intervals_reach_back_to_the_change(symbols, expected_users, expected_intervals):
    changes, intervals = track_votes(symbols)
    assert ([change.user for change in changes], intervals) == (expected_users, expected_intervals)


RUNS = st.lists(st.tuples(st.sampled_from("AABBab?_ "), st.integers(1, 70)), max_size=14)


@given(RUNS, st.integers(20, 300))
def test_changes_form_a_chain_and_stored_entries_equal_the_intervals(runs, recording_length_s):
    tracker, changes, stored = WearerTracker("s"), [], {}
    history = StreamHistory(tracker)

    def apply_update(force):
        saved_entries, deleted_ids = history.collect_update(force) or ([], [])
        for entry_id in deleted_ids:
            del stored[entry_id]
        stored.update({entry.id: entry for entry in saved_entries})

    for time_s, symbol in enumerate("".join(symbol * length for symbol, length in runs), 1):
        changes += add_vote(tracker, time_s, symbol)
        recording_start_s = (time_s - 1) // recording_length_s * recording_length_s
        history.record_context(time_s, None, str(recording_start_s), recording_start_s)
        apply_update(force=False)
    changes += tracker.end_wear()
    apply_update(force=True)

    assert [change.previous_user for change in changes] + [None] == [None] + [change.user for change in changes]
    assert all(change.user != change.previous_user for change in changes)
    assert all(a.start_s <= a.end_s <= b.start_s for a, b in pairwise(tracker.intervals))
    expected = [(t, x.person_id) for x in tracker.intervals for t in range(int(x.start_s), int(x.end_s))]
    assert expected == sorted(
        (int(entry.recording_id) + int(entry.offset_s) + t, entry.person_id)
        for entry in stored.values()
        for t in range(int(entry.seconds))
    )
