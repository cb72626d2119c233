"""Tests of the built-in layouts on synthetic rows, and of user-defined layouts."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from wearer.importers import layout_schema
from wearer.importers.patterns import expand_braces
from wearer_models.core.channels import PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.samples import concatenate_samples
from wearer_models.simulation import simulate

BASE_LAYOUT = 'time = "t"\ntime_unit = "ms"\nlength_unit = "m"\naxes = "openxr"\nrotation = "quaternion"\n'
POSE_KEYS = 'position = "p{x,y,z}"\nrotation = "q{x,y,z,w}"\n'
COLUMNS = expand_braces("{t,px,py,pz,qx,qy,qz,qw}")
ROW_COUNT = 20
ROTATIONS = Rotation.random(ROW_COUNT, np.random.default_rng(1))
TIMESTAMPS_NS = 9_000_000_000_000 + 14_000_000 * np.arange(ROW_COUNT)


@pytest.fixture(scope="module")
def expected_parts():
    values = concatenate_samples(simulate(2, 1, rate=60)).values[:ROW_COUNT].astype(float)
    return {name: values[:, part.columns] for name, part in PARTS.items()}


def get_part(samples, name):
    return samples.values[:, PARTS[name].columns]


def move_rotations_first(poses):
    return np.roll(poses.reshape(ROW_COUNT, -1, 7), 4, axis=2).reshape(ROW_COUNT, -1)


def expand_templates(*templates):
    return [name for template in templates for name in expand_braces(template)]


def create_rows(*blocks, time=TIMESTAMPS_NS):
    return [
        [timestamp, *(cell for block in cells for cell in block)]
        for timestamp, *cells in zip(time, *blocks, strict=True)
    ]


@pytest.mark.parametrize(
    ("axes", "to_openxr"),
    [
        ("unity", [[1, 0, 0], [0, 1, 0], [0, 0, -1]]),
        ("unreal", [[0, 1, 0], [0, 0, 1], [-1, 0, 0]]),
        ("right forward up", [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    ],
)
@pytest.mark.parametrize("variant", ["quaternion", "6d", "zxy", "xyz"])
def test_axes_and_rotation_formats_convert_to_openxr(
    axes, to_openxr, variant, write_file, read_recordings, assert_poses_equal
):
    basis = np.array(to_openxr)
    if variant in ("quaternion", "6d"):
        setting = f'"{variant}"'
        components = (
            ROTATIONS.as_quat()
            if variant == "quaternion"
            else ROTATIONS.as_matrix().transpose(0, 2, 1)[:, :2].reshape(-1, 6)
        )
    else:
        setting, components = (
            f'"euler"\neuler_order = "{variant}"',
            ROTATIONS.as_euler(variant, degrees=True)[:, np.argsort(list(variant))],
        )
        # Unreal's own Euler angles have other signs.
        axes = axes.replace("unreal", "forward right up")
    rotation = f"r{{1..{components.shape[1]}}}"
    layout = BASE_LAYOUT.replace("openxr", axes).replace('"m"', '"cm"').replace('"quaternion"', setting)
    layout += f'angle_unit = "degrees"\n[head]\nposition = "p{{x,y,z}}"\nrotation = "{rotation}"\n'
    layout += 'velocity = "p{x,y,z}"\nangular_velocity = "p{x,y,z}"'
    rows = create_rows([[10, 20, 30]] * ROW_COUNT, components, time=np.arange(ROW_COUNT) * 10)
    (samples,) = read_recordings(write_file("a.csv", expand_templates("t", "p{x,y,z}", rotation), rows), layout)

    quaternions = Rotation.from_matrix(basis @ ROTATIONS.as_matrix() @ basis.T).as_quat()
    assert_poses_equal(
        get_part(samples, "head"), np.hstack([np.tile(basis @ [0.1, 0.2, 0.3], (ROW_COUNT, 1)), quaternions])
    )
    angular_velocity = Rotation.from_matrix(
        basis @ Rotation.from_rotvec([10, 20, 30], degrees=True).as_matrix() @ basis.T
    )
    np.testing.assert_allclose(
        get_part(samples, "head_velocity")[0], [*basis @ [0.1, 0.2, 0.3], *angular_velocity.as_rotvec()], 1e-6
    )


def test_who_is_alyx_layout(expected_parts, write_file, read_recordings, assert_poses_equal, messages):
    header = expand_templates(
        "delta_time_ms", "{hmd,left_controller,right_controller}_{pos_x,pos_y,pos_z,rot_x,rot_y,rot_z,rot_w}"
    )
    poses = [expected_parts[device] * [100, 100, 100, 1, 1, 1, 1] for device in ("head", "left", "right")]
    rows = create_rows(*poses, [["2022-01-07 10:00:00", True]] * ROW_COUNT, time=np.arange(ROW_COUNT) * 66.5)
    path = write_file("01/vr-controllers.csv", [*header, "timestamp", "left_controller_grip_button"], rows)
    write_file("01/eye-tracking.csv", "gaze_x,gaze_y,gaze_z\n0,0,1\n")
    (samples,) = read_recordings(path.parent)
    assert samples.time[2] == 0.133
    for device in ("head", "left", "right"):
        assert_poses_equal(get_part(samples, device), expected_parts[device])
    assert not messages


def create_behavr_rows(expected_parts):
    """Return the rows that BehaVR's patched client logs for `expected_parts`, by log tag."""
    rows = {"headset": create_rows(move_rotations_first(expected_parts["head"]))}
    quarter_turn, half_turn = Rotation.from_euler("y", -90, degrees=True), Rotation.from_euler("z", 180, degrees=True)
    for side, x, base in (("left", -0.032, quarter_turn * half_turn), ("right", 0.032, quarter_turn)):
        joints = expected_parts[f"{side}_hand"].reshape(-1, 7).copy()
        joints[:, 3:] = (Rotation.from_quat(joints[:, 3:]) * base).as_quat()
        valid = [[row != 3] for row in range(ROW_COUNT)]
        rows[f"{side}_controller"] = create_rows(
            move_rotations_first(expected_parts[side]), expected_parts[f"{side}_velocity"]
        )
        rows[f"{side}_eye"] = create_rows(
            valid, expected_parts[f"{side}_eye"], [[x, 0, 0]] * ROW_COUNT, time=TIMESTAMPS_NS + 3_000_000
        )
        rows[f"{side}_hand"] = create_rows(move_rotations_first(joints))
    return rows | {"face": create_rows([[1, 1]] * ROW_COUNT, expected_parts["face"], [[0]] * ROW_COUNT)}


def assert_behavr_samples(samples, expected_parts, assert_poses_equal):
    np.testing.assert_allclose(samples.time, np.arange(ROW_COUNT) * 0.014)
    for name in ("head", "left", "right", "left_hand", "right_hand"):
        assert_poses_equal(get_part(samples, name), expected_parts[name])
    for name in ("left_velocity", "left_eye", "right_eye", "face"):
        np.testing.assert_allclose(get_part(samples, name)[4:], expected_parts[name][4:], atol=1e-6)
    np.testing.assert_allclose(get_part(samples, "ipd")[4:], 0.064)
    assert np.isnan(get_part(samples, "tongue")).all()


def test_behavr_log(expected_parts, write_file, read_recordings, assert_poses_equal, messages):
    prefix = "05-02 10:00:00.000  4242  4243 I alxr-client: [10:00:00.000][Info   ] "
    rows = create_behavr_rows(expected_parts)
    lines = [f"{prefix}{tag}: {','.join(map(str, rows[tag][row]))}\n" for row in range(ROW_COUNT) for tag in rows]
    lines[40:40] = [f"{prefix}headset: 9000000000001,0.1,0.{prefix}error\n", 'W wifi: interface: "wlan0\n']
    (samples,) = read_recordings(write_file("capture", "--------- beginning of main\n" * 100 + "".join(lines)))
    assert_behavr_samples(samples, expected_parts, assert_poses_equal)
    assert np.isnan(get_part(samples, "left_eye")[3]).all()
    assert "skipped 1 invalid head line" in messages[0]


def test_behavr_log_with_cut_hand_lines_and_placeholders(expected_parts, write_file, read_recordings, messages):
    rows = create_behavr_rows(expected_parts)
    rows["left_controller"] = create_rows([[0, 0, 0, 1, *[0] * 9]] * ROW_COUNT)
    lines = [
        f"{tag}: {','.join(f'{cell:.6f}'.removesuffix('.000000') for cell in row)}" for tag in rows for row in rows[tag]
    ]
    (samples,) = read_recordings(write_file("capture.log", "".join(f"I alxr: {line[:990]}\n" for line in lines)))
    tracked = {name for name in PARTS if np.isfinite(get_part(samples, name)).any()}
    assert tracked == {"head", "right", "right_velocity", "left_eye", "right_eye", "ipd", "face"}
    assert "skipped 20 left_hand lines that the logger cut at 1,023 characters" in messages[0]


def test_behavr_csv_files(expected_parts, write_file, read_recordings, assert_poses_equal):
    pose = ("Orientation.{x,y,z,w}", "Position.{x,y,z}")
    bone = [
        f"Bone{kind}[{j}].{a}"
        for j in range(26)
        for kind, axes in (("Rotation", "xyzw"), ("Position", "xyz"))
        for a in axes
    ]
    headers = {
        "headset": pose,
        "controller": (*pose, "{Linear,Angular}Velocity.{x,y,z}"),
        "eye": ("Valid", *pose),
        "hand": bone,
        "face": ("Confidence[{0,1}]", "Weights[{0..63}]"),
    }
    order = (
        "headset",
        "left_controller",
        "right_controller",
        "left_eye",
        "left_hand",
        "right_eye",
        "right_hand",
        "face",
    )
    for tag, rows in create_behavr_rows(expected_parts).items():
        rows[5][0] = f"{tag}:{rows[5][0]}"
        for person in (101, 102):
            name = f"raw/{person}_1_2_{order.index(tag) + 1}.csv"
            path = write_file(name, expand_templates("Timestamp", *headers[tag.split("_")[-1]]), rows)
    first, _ = read_recordings(path.parent)
    assert_behavr_samples(first, expected_parts, assert_poses_equal)


@pytest.mark.parametrize("variant", ["by id", "by name", "log"])
def test_behavr_templates(variant, expected_parts, write_file, read_recordings, assert_poses_equal):
    motion = expand_templates("Timestamp", "Device_ID", "Quat.{x,y,z,w}", "{Pos,Lin_Vel,Ang_Vel}[{0..2}]")
    eye = expand_templates("Timestamp", "Quat.{x,y,z,w}", "Pos[{0..2}]", "Fov.{l,r,t,b}", "IPD")
    files = {
        f"device_motion_{index}": create_rows(
            [[index]] * ROW_COUNT, move_rotations_first(expected_parts[name]), expected_parts[f"{name}_velocity"]
        )
        for index, name in enumerate(("head", "left", "right"))
    }
    world_gaze = (
        Rotation.from_quat(expected_parts["head"][:, 3:]) * Rotation.from_quat(expected_parts["right_eye"])
    ).as_quat()
    files["left_eye"] = create_rows(expected_parts["left_eye"], [[-0.03, 0, 0, 1, 1, 1, 1, 0.061]] * ROW_COUNT)
    files["right_eye"] = create_rows(world_gaze, expected_parts["head"][:, :3], [[1, 1, 1, 1, 0.061]] * ROW_COUNT)
    if variant == "log":
        lines = [f"I alvr_send_tracking(): {tag}: {','.join(map(str, row))}\n" for tag in files for row in files[tag]]
        path = write_file("c/capture.log", "".join(lines))
    else:
        if variant == "by id":
            files["device_motion"] = [row for index in range(3) for row in files.pop(f"device_motion_{index}")]
        for tag, rows in files.items():
            write_file(f"c/capture_{tag}.csv", eye if "eye" in tag else motion, rows)
        path = write_file(
            "c/capture_left_hand.csv", expand_templates("Timestamp", "Enbld", "Quat[{0..18}].{x,y,z,w}"), []
        )
    (samples,) = read_recordings(path.parent)
    for name in ("head", "left", "right"):
        assert_poses_equal(get_part(samples, name), expected_parts[name])
    for name in ("head_velocity", "left_eye", "right_eye"):
        np.testing.assert_allclose(get_part(samples, name), expected_parts[name], atol=1e-6)
    np.testing.assert_allclose(get_part(samples, "ipd"), 0.061)


def test_sensors_with_different_timestamps_are_merged(write_file, read_recordings):
    layout = BASE_LAYOUT + "".join(
        f'[{name}]\nrows = {{ device = "{name}" }}\n{POSE_KEYS}' for name in ("head", "left", "right")
    )
    times = {"Head": range(100, 400, 10), "left": [*range(101, 200, 20), *range(301, 400, 20)], "right": [80, 90, 100]}
    times["left"] += range(401, 450, 20)
    rows = sorted([time, time, 0, 0, 0, 0, 0, 1, name] for name in times for time in times[name])
    (samples,) = read_recordings(write_file("long.csv", [*COLUMNS, "device"], rows), layout)
    milliseconds = np.round(samples.time * 1000 + 80).tolist()
    assert milliseconds == [80, 90, *range(100, 400, 10), 401, 421, 441]
    head, left, right = (
        dict(zip(milliseconds, get_part(samples, n)[:, 0], strict=True)) for n in ("head", "left", "right")
    )
    assert (head[130], left[120], left[130], left[441], right[80]) == (130, 121, 121, 441, 80)
    assert np.isnan([head[80], head[441], left[250], right[110]]).all()


def test_inconsistent_sensor_files_are_rejected(write_file, read_recordings, generate_unity_csv):
    write_file("a/Head.csv", generate_unity_csv())
    with pytest.raises(WearerError, match="do not overlap"):
        read_recordings(write_file("a/LeftHand.csv", generate_unity_csv(start_ns=10**12)).parent)
    with pytest.raises(WearerError, match="different numbers of recordings"):
        read_recordings(write_file("a/LeftHand.csv", generate_unity_csv() * 2).parent)


def test_logger_restart_splits_recordings(write_file, read_recordings, generate_unity_csv):
    text = generate_unity_csv(20) + generate_unity_csv(10, 10**10) + generate_unity_csv(15).partition("\n")[2]
    for device in ("Head", "LeftHand"):
        path = write_file(f"a/{device}.csv", text)
    assert [(len(samples), samples.time[0]) for samples in read_recordings(path.parent)] == [(20, 0), (10, 0), (15, 0)]


def test_non_unit_quaternions_are_untracked_or_rejected(write_file, read_recordings):
    layout = BASE_LAYOUT + "[head]\n" + POSE_KEYS
    rows = [[10 * row, 1, 2, 3, 0, 0, 0, int(row == 0)] for row in range(ROW_COUNT)]
    assert np.isnan(get_part(read_recordings(write_file("a.csv", COLUMNS, rows), layout)[0], "head")[1:]).all()
    with pytest.raises(WearerError, match="not unit quaternions"):
        read_recordings(write_file("a.csv", COLUMNS, [[*row[:4], 40, 90, 0, 1] for row in rows]), layout)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('length_unit = "m"', "", "length_unit must be one of m, cm, mm; it has no default"),
        ("time_unit", "time_units", "did you mean time_unit"),
        ("openxr", "up up left", "axes must be"),
        ('"quaternion"', '"euler"', "must name 3 columns, not 4"),
        ('"t"', "5", "Expected `str`, got `int` - at `time`"),
        ('time = "t"', "", "missing required field `time`"),
        ("[head]", "lenient = 1\n[head]", "Expected `bool`, got `int` - at `lenient`"),
        ("position", "postion", "no key 'postion' in [head]; did you mean position?"),
        ("[head]", "[[head]]\nvalld = 'v'", "no key 'valld' in [head]; did you mean valid?"),
        ("[head]", "[face]", "no key 'position' in [face]; the keys are file, rows, valid, line, header, weights"),
        ("[head]", "[head]\nrows = {}", "length >= 1 - at `head.rows`"),
        ("[head]", "left = 3\n[head]", "got `int` - at `left`"),
        ('"t"', "", "line 1"),
        ('"p{x,y,z}"', '"wrist_{x,y,z}"', "[head] maps wrist_x, which names another part of the body"),
        ("[head]", "[head]\ndirection = 'd'", "either rotation, or direction"),
        ("[head]", "[hmd]", "no key 'hmd'"),
        ("[head]", "[left_eye]", "gaze must be one of"),
        ("[head]", "[head]\nline = '('", "missing )"),
        ("[head]", "[head]\nline = 'x'", "the header of [head] lacks t"),
        ("[head]", "[head]\nturn = [1, 2]", "unit quaternion"),
        ("p{x,y,z}", "{0..999}{0..999}", "more than 10,000 columns"),
        ("q{x,y,z,w}", "{qx,qy,qz,PX}", "spells one column as both px and PX"),
        ("q{x", "rot{x", "close to the layout custom, but it lacks rotx"),
    ],
)
def test_invalid_layout_error_names_the_cause(old, new, message, write_file, read_recordings):
    with pytest.raises(WearerError, match=re.escape(message)):
        read_recordings(
            write_file("a.csv", COLUMNS, [[0] * 8]), (BASE_LAYOUT + "[head]\n" + POSE_KEYS).replace(old, new)
        )


def test_documented_layout_is_valid(write_file, read_recordings):
    documentation = (Path(__file__).parents[3] / "docs" / "importing.md").read_text("utf-8")
    header = expand_templates("t", "{hmd,hand}_{x,y,z,qx,qy,qz,qw}")
    path = write_file("a.csv", header, [[0, 0, 170, 50, 0, 0, 0, 1, 20, 100, 80, 0, 0, 0, 1]])
    (samples,) = read_recordings(path, re.search("```toml(.*?)```", documentation, re.DOTALL)[1])
    np.testing.assert_allclose(get_part(samples, "right")[0], [0.2, 1, -0.8, 0, 0, 0, 1])


def test_enumerated_values_are_case_insensitive(write_file, read_recordings):
    layout = BASE_LAYOUT.replace("openxr", "Unity").replace('"m"', '"CM"').replace("quaternion", "Quaternion")
    (samples,) = read_recordings(
        write_file("a.csv", COLUMNS, [[0, 1, 2, 3, 0, 0, 0, 1]]), f"{layout}[head]\n{POSE_KEYS}"
    )
    np.testing.assert_allclose(get_part(samples, "head")[0, :3], [0.01, 0.02, -0.03])


def test_public_layout_keys_are_unchanged():
    def get_keys(schema):
        return " ".join(sorted(schema.__struct_encode_fields__))

    assert get_keys(layout_schema.LayoutTable) == (
        "angle_unit axes euler_order eye_rows face gaze head ignore ipd left left_eye left_hand length_unit lenient "
        "right right_eye right_hand rotation strip time time_unit"
    )
    assert (
        get_keys(layout_schema.DeviceTable)
        == "angular_velocity direction file header line position rotation rows turn up valid velocity"
    )
    assert get_keys(layout_schema.PoseTable) == "direction file header line position rotation rows turn up valid"
    assert get_keys(layout_schema.IpdTable) == "distance file header line rows valid"
    assert get_keys(layout_schema.FaceTable) == "file header line rows valid weights"
