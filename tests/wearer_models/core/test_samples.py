import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strategies import assert_samples_equal, generate_streams
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import (
    MAX_MARKER_LENGTH,
    Samples,
    concatenate_samples,
    create_untracked_values,
    split_batches,
    validate_samples,
)


def create_samples(markers):
    values = create_untracked_values(10)
    values[:, 0] = rows = np.arange(10)
    return Samples(rows.astype(float), values, markers, rows, rows)


@given(st.slices(10))
def test_slices_select_the_same_rows_as_numpy(rows):
    sliced, expected = create_samples({row: str(row) for row in range(10)})[rows], list(range(10))[rows]
    for column in (sliced.time, sliced.values[:, 0], sliced.seq, sliced.pc_time_ns):
        assert column.tolist() == expected
    assert sorted(sliced.markers) == list(range(len(expected)))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (slice(None, None, 2), {0: "first", 2: "headset_off", 3: "note"}),
        (slice(1, 5, 3), {1: "headset_off"}),
        (slice(4, 7), {0: "other", 2: "note"}),
        (slice(7, 4), {}),
    ],
)
def test_markers_of_skipped_rows_move_to_the_next_selected_row(rows, expected):
    assert create_samples({0: "first", 3: "headset_off", 4: "other", 6: "note"})[rows].markers == expected


@pytest.mark.parametrize("marker", ["x" * (MAX_MARKER_LENGTH + 1), 7, None, b"recenter", "\ud800"])
def test_validation_rejects_markers_that_cannot_be_stored(marker):
    with pytest.raises(WearerError, match=r"markers\[3\] must be valid Unicode text of at most 200 characters"):
        validate_samples(create_samples({3: marker}))


def test_validation_accepts_a_marker_of_the_maximum_length():
    markers = {3: "ä" * MAX_MARKER_LENGTH}
    assert validate_samples(create_samples(markers)).markers == markers


@given(generate_streams(), st.integers(1, 500))
def test_split_batches_bounds_the_row_count_and_keeps_every_sample(samples, max_row_count):
    batches = list(split_batches([samples], max_row_count))
    assert max(map(len, batches)) <= max_row_count
    assert_samples_equal(concatenate_samples(batches), samples)
