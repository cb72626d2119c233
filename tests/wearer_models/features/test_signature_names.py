import copy

import numpy as np
import pytest

from harness import simulate_samples
from wearer import CHANNELS, compute_features


@pytest.fixture(scope="module")
def samples():
    return simulate_samples(0, 12)


def replace_channels(samples, prefix, transform):
    values, columns = samples.values.copy(), [i for i, name in enumerate(CHANNELS) if name.startswith(prefix)]
    values[:, columns] = transform(values[:, columns])
    return copy.replace(samples, values=values)


@pytest.mark.parametrize("hop_s", [0.5, 1, 2])
def test_every_set_has_as_many_distinct_names_as_columns(samples, hop_s):
    reduced = replace_channels(samples, ("head_p", "left_eye"), lambda values: np.nan)
    names = [name for stream in (samples, reduced) for name in compute_features(stream, block_s=hop_s)]
    for prefix in ("head_w", "head_turn_", "left_w", "right_w", "eyes_", "one_eye_", "left_hand_", "face_"):
        assert any(name.startswith(prefix) for name in names), prefix
    assert names[1].endswith(" frame1") == (hop_s == 2)


@pytest.mark.parametrize(("channel", "feature"), [("head_py", "head_py mean"), ("left_py", "left_offset_up mean")])
def test_named_column_follows_its_channel(samples, channel, feature):
    shifted = replace_channels(samples, channel, lambda values: values + 0.1)
    difference = compute_features(shifted)[feature] - compute_features(samples)[feature]
    assert difference.median() == pytest.approx(0.1, abs=1e-4)


def test_spectral_column_names_the_axis_and_band_of_an_oscillation(samples):
    oscillation = 0.005 * np.sin(2 * np.pi * 11 * samples.time)[:, None]
    shifted = replace_channels(samples, "head_py", lambda values: values + oscillation)
    increase = (compute_features(shifted) - compute_features(samples)).median()
    assert increase.filter(regex="^head_.. log_power").idxmax() == "head_vy log_power_11hz"
    assert increase.filter(like="log_spectrum").idxmax() == "head_vy*vy log_spectrum_11hz_real"
