from copy import replace

import pytest
from rich.console import Console

from wearer.dashboard.feed import Update
from wearer.dashboard.rendering import render_body, render_footer, render_header
from wearer.dashboard.state import TIMELINE_LENGTH, DashboardState
from wearer.protocol import events
from wearer.protocol.status import DaemonStatus, ModelStatus, StreamStatus

BLOCK = events.BlockEvent("s", 1.0, "Anna", ["body"], {"body": "Anna"})
VOTE = events.VoteEvent("s", 1.0, "Anna", "Anna", 0.97, "identified", {"Anna": 0.97, "Anton": 0.02})
UNKNOWN_VOTE = replace(VOTE, state="unknown", user=None)
LISTENING_VOTE = replace(VOTE, state="listening", user=None)
STREAM = StreamStatus(
    stream_id="s",
    source=None,
    source_version=None,
    recording_id="id",
    app="[b]Café",
    duration_s=75,
    silent_s=0,
    sample_count=2000,
    dropped_count=0,
    upstream_gap_count=0,
    rates_hz={"body": 270, "eyes": 270, "hands": 0, "face": 270},
    frozen_groups=["eyes"],
    block=BLOCK,
    vote=VOTE,
)


def create_status(people=("Anna", "Anton"), paused=False, **stream_fields):
    model = ModelStatus("m", "default", list(people), {}) if people else None
    return DaemonStatus(1, "address", paused, True, None, model, {}, [replace(STREAM, **stream_fields)])


def render_screen(*updates, width=80):
    """Return the text of the dashboard after `updates`, with whitespace collapsed."""
    state, console = DashboardState(), Console(width=width, color_system=None)
    for update in updates:
        state.apply_update(update)
    with console.capture() as capture:
        console.print(render_header(state), render_body(state, width), render_footer(state, width), sep="\n")
    return " ".join(capture.get().split())


def test_all_stream_fields_are_rendered():
    unknown = [replace(BLOCK, guess="Anton"), UNKNOWN_VOTE]
    empty = [replace(BLOCK, guess=None), LISTENING_VOTE]
    warning = events.VersionMismatchEvent("s", ["1"], "alvr", "2", message="enroll again")
    screen = render_screen(Update([VOTE, *empty, *unknown, BLOCK, VOTE, warning], create_status()))
    for expected in (
        *("s · [b]Café", "Anna 97% confident ● recording", "2% eyes 270 Hz frozen", "body 270 Hz Anna"),
        *("hands 0 Hz absent", "face 270 Hz not used", "blocks _aA", "votes ·?A", "A Anna a Anton"),
        *("1:15 · 2,000 samples · 0 dropped", "enroll again", "This is: 1 Anna 2 Anton n name u undo q quits"),
    ):
        assert expected in screen


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"vote": LISTENING_VOTE}, "Listening"),
        ({"vote": replace(LISTENING_VOTE, reason="noisy_tracking")}, "and clean the cameras"),
        ({"vote": UNKNOWN_VOTE}, "Someone unknown"),
        ({"silent_s": 3}, "Silent for 3 s"),
        ({"paused": True, "vote": None, "block": None}, "Paused"),
        ({"people": (), "vote": None, "block": None}, "Nobody is enrolled"),
    ],
)
def test_no_identity_is_rendered_without_a_current_identification(fields, expected):
    screen = render_screen(Update([], create_status(**fields)))
    assert expected in screen
    assert "confident" not in screen


@pytest.mark.parametrize(
    ("warning", "resolution"),
    [
        (events.RecordingStoppedEvent("disk", message="a warning"), events.RecordingResumedEvent(message="")),
        (events.NoModelEvent(message="a warning"), events.ModelEvent("m", "default", 2, message="")),
    ],
)
def test_resolved_warning_is_cleared(warning, resolution):
    assert "a warning" in render_screen(Update([warning], create_status()))
    assert "a warning" not in render_screen(Update([warning, resolution], create_status()))


def test_forgotten_name_is_removed_from_the_timeline():
    vote = replace(VOTE, user="Anton", leaders={"Anton": 1.0})
    status = create_status(["Anton"], vote=vote, block=replace(BLOCK, group_guesses={}))
    assert "Anna" not in render_screen(Update([BLOCK, VOTE], create_status()), Update([BLOCK, VOTE], status))
    assert "Anna" not in render_screen(Update([], status), Update([BLOCK, VOTE], status))


def test_timeline_is_bounded_and_unchanged_status_needs_no_refresh():
    state = DashboardState()
    assert state.apply_update(Update([BLOCK, VOTE] * 1000, create_status()))
    assert len(state.timelines["s"]) == TIMELINE_LENGTH
    assert not state.apply_update(Update([], create_status()))
    assert state.apply_update(Update([], replace(create_status(), streams=[])))
    assert not state.timelines


def test_rendering_supports_any_width_and_many_people():
    status = create_status(["Anna", "Anton", *(f"咖{index}" for index in range(100))])
    assert all(render_screen(Update([BLOCK, VOTE] * 200, status), width=width) for width in range(1, 130, 3))
