"""Tests of the physical plausibility check."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from wearer.importers.reader import read_samples
from wearer_models.core.channels import CHANNELS, DEVICES, PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate

PREAMBLE = 'time = "t"\ntime_unit = "s"\nlength_unit = "m"\naxes = "openxr"\nrotation = "quaternion"\ngaze = "head"\n'
HEAD_LAYOUT, LEFT, RIGHT = (f'[{n}]\nposition = "{n}_p{{x,y,z}}"\nrotation = "{n}_q{{x,y,z,w}}"\n' for n in DEVICES)
HEAD_LAYOUT = PREAMBLE + HEAD_LAYOUT
LAYOUT = HEAD_LAYOUT + LEFT + RIGHT
EYE_LAYOUT = HEAD_LAYOUT + '[left_eye]\nrotation = "left_eye_q{x,y,z,w}"\n'


def list_columns(device, start=0, stop=None):
    return list(PARTS[device].channels[start:stop])


def rotate_frame(table, rotation):
    table = table.copy()
    for device in DEVICES:
        positions, quaternions = list_columns(device, 0, 3), list_columns(device, 3)
        table[positions] = rotation.apply(table[positions].to_numpy(copy=True))
        table[quaternions] = (rotation * Rotation.from_quat(table[quaternions].to_numpy(copy=True))).as_quat()
    return table


@pytest.fixture(scope="module")
def simulated():
    """A recording table of 20 s in which a simulated person looks around."""
    samples = concatenate_samples(simulate(1, 20, rate=36))
    columns = [column for name in (*DEVICES, "left_eye") for column in list_columns(name)]
    return pd.DataFrame(samples.values.astype(float), columns=CHANNELS)[columns].assign(time_s=samples.time).dropna()


@pytest.fixture
def read_log(write_file, read_recordings):
    """Write `table` as a logger's file, and read it with `layout`."""

    def read_log(table, layout=LAYOUT):
        (samples,) = read_recordings(write_file("a.csv", table.rename(columns={"time_s": "t"}).to_csv()), layout)
        return samples

    return read_log


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("q{x,y,z,w}", "q{w,x,y,z}", "upside down; the rotation's columns"),
        ("openxr", "unity", "walks backwards and the hands are behind the head; axes"),
        ("openxr", "unreal", "below the floor.*axes is probably wrong"),
        ("openxr", "right forward up", "below the floor.*axes is probably wrong"),
        ('"m"', '"cm"', "length_unit is probably wrong"),
    ],
)
def test_wrong_layout_is_rejected(old, new, message, walk, read_log):
    with pytest.raises(WearerError, match=message):
        read_log(walk, LAYOUT.replace(old, new))


@pytest.mark.parametrize("layout", [LAYOUT, HEAD_LAYOUT])
def test_centimeters_read_as_meters_are_rejected(layout, walk, read_log):
    walk[[column for column in walk if "_p" in column]] *= 100
    with pytest.raises(WearerError, match="length_unit is probably wrong"):
        read_log(walk, layout)


@pytest.mark.parametrize(("axes", "message"), [("unity", "z is mirrored"), ("unreal", "another axis points up")])
def test_wrong_axes_are_rejected_from_head_turns_alone(axes, message, simulated, read_log):
    with pytest.raises(WearerError, match=message):
        read_log(simulated, HEAD_LAYOUT.replace("openxr", axes))


def test_wrong_angle_unit_is_reported(simulated, read_log, messages):
    layout = HEAD_LAYOUT.replace('"quaternion"', '"euler"\neuler_order = "zxy"\nangle_unit = "UNIT"')
    layout = layout.replace("head_q{x,y,z,w}", "{a,b,c}")
    radians = Rotation.from_quat(simulated[list_columns("head", 3)].to_numpy(copy=True)).as_euler("zxy")[:, [1, 2, 0]]
    with pytest.raises(WearerError, match="angle_unit"):
        read_log(
            simulated.assign(**dict(zip("abc", np.degrees(radians).T, strict=True))), layout.replace("UNIT", "radians")
        )
    read_log(simulated.assign(**dict(zip("abc", radians.T, strict=True))), layout.replace("UNIT", "degrees"))
    assert "angle_unit is probably radians" in messages[-1]


def test_alternating_eye_rows_are_rejected(walk, read_log):
    walk["head_px"] += np.resize([-0.032, 0.032], len(walk))
    with pytest.raises(WearerError, match=r"zigzags.*eye_rows"):
        read_log(walk)


@pytest.mark.parametrize("angles", [(0, 0, 0), (-50, 0, 0), (0, 170, 0), (0, 0, 90), (90, 0, 0), (-25, 40, 85)])
def test_tilted_frame_is_accepted(angles, walk, simulated, read_log, messages):
    for table in (walk, simulated):
        samples = read_log(rotate_frame(table, Rotation.from_euler("xyz", angles, degrees=True)))
        assert np.isfinite(samples.values[:, PARTS["left"].columns]).any()
    assert all("the head is tilted" in message or "below the floor" in message for message in messages)
    assert angles[0] or angles[2] or not messages


def test_hands_in_another_reference_space_are_untracked(walk, read_log, messages):
    samples = read_log(walk.assign(head_px=walk.head_px + 5, head_pz=walk.head_pz - 7))
    assert samples.get_tracked_columns() == list(range(7))
    (message,) = messages
    assert "different reference spaces" in message
    assert "length_unit" not in message


def test_swapped_hands_are_reported(walk, read_log, messages):
    read_log(walk, HEAD_LAYOUT + LEFT.replace("[left]", "[right]") + RIGHT.replace("[right]", "[left]"))
    assert "left and right appear swapped" in messages[0]


def test_frozen_gaze_is_untracked(simulated, read_log, messages):
    assert len(read_log(simulated, EYE_LAYOUT).get_tracked_columns()) == 11
    frozen = simulated.assign(left_eye_qx=0, left_eye_qy=0, left_eye_qz=0, left_eye_qw=1)
    for frame in ("head", "world"):
        assert (
            len(read_log(frozen, EYE_LAYOUT.replace('gaze = "head"', f'gaze = "{frame}"')).get_tracked_columns()) == 7
        )
        assert "the gaze never moves" in messages.pop()


def test_wrong_gaze_frame_is_rejected(simulated, read_log):
    with pytest.raises(WearerError, match=r"gaze \(head or world\)"):
        read_log(
            rotate_frame(simulated, Rotation.from_euler("y", 3)), EYE_LAYOUT.replace('gaze = "head"', 'gaze = "world"')
        )


TABLE_FAULTS = {
    "appear swapped": lambda table: table.rename(
        columns=lambda name: name.replace("left", "_").replace("right", "left").replace("__", "right_")
    ),
    "different reference spaces": lambda table: table.assign(left_pz=table.left_pz - 3),
    "at the head's position": lambda table: table.assign(**{f"left_p{axis}": table[f"head_p{axis}"] for axis in "xyz"}),
    "identity poses": lambda table: table.assign(
        **{name: table[name].where(table.index != 36, float(name == "head_qw")) for name in list_columns("head")}
    ),
    "upside down": lambda table: rotate_frame(table, Rotation.from_euler("z", 3)),
}


@pytest.mark.parametrize("message", TABLE_FAULTS)
def test_table_with_a_fault_is_reported_and_unchanged(message, walk, tmp_path, read_recordings, messages):
    table = TABLE_FAULTS[message](walk)
    table.to_parquet(path := tmp_path / "a.parquet")
    for samples in (*read_recordings(path), *read_samples(path, tmp_path, pytest.fail)):
        for device in DEVICES:
            assert (samples.values[:, PARTS[device].columns] == table[list_columns(device)].to_numpy(np.float32)).all()
    assert message in messages[0]


def test_command_stores_an_implausible_recording_only_on_request(walk, write_file, cli):
    path = write_file("a.csv", walk.rename(columns={"time_s": "t"}).to_csv())
    arguments = "import", path, "--layout", write_file("a.toml", LAYOUT.replace("openxr", "unity"))
    assert "--allow-implausible" in cli(*arguments, check=False).stderr
    result = cli(*arguments, "--allow-implausible")
    assert "walks backwards" in result.stderr
    assert "1 recording imported\n" in result.stderr
