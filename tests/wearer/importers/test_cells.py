"""Tests of separators, vector cells, clock times, flags and the other ways in which loggers write a pose."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearer.importers import header
from wearer.importers.cells import parse_vector
from wearer_models.core.channels import PARTS
from wearer_models.core.errors import WearerError
from wearer_models.core.quaternions import rotate_vectors

HEAD = list(PARTS["head"].channels)
PREAMBLE = 'time = "t"\ntime_unit = "s"\nlength_unit = "m"\naxes = "openxr"\nrotation = "quaternion"\n'
HEAD_TABLE = '[head]\nposition = "p{x,y,z}"\nrotation = "q{x,y,z,w}"\n'
COLUMNS = ["t", "px", "py", "pz", "qx", "qy", "qz", "qw"]
VECTOR_FORMATS = {
    "Unity": lambda values: f"({', '.join(values)})",
    "no spaces": lambda values: f"({','.join(values)})",
    "list": lambda values: f"[{', '.join(values)}]",
    "numpy": lambda values: f"[ {'  '.join(values)}]",
    "System.Numerics": lambda values: f"<{', '.join(values)}>",
    "type name": lambda values: f"Vector3({', '.join(values)})",
    "bare": lambda values: f'"{",".join(values)}"',
    "Unreal": lambda values: " ".join(map("{}={}".format, "XYZW", values, strict=False)),
    "w first": lambda values: "{" + ", ".join(sorted(map("{}: {}".format, "xyzw", values, strict=False))) + "}",
}


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("name", VECTOR_FORMATS)
def test_vector_cells(name, delimiter, walk, write_file, read_recordings, assert_poses_equal):
    rows = [[f"{value:.6f}" for value in row] for row in walk.to_numpy()]
    lines = [delimiter.join([row[0], *map(VECTOR_FORMATS[name], (row[1:4], row[4:8]))]) for row in rows]
    path = write_file("a.txt", "\n".join([delimiter.join(["t", "pos", "rot"]), *lines, ""]))
    (samples,) = read_recordings(path, PREAMBLE + '[head]\nposition = "pos"\nrotation = "rot"')
    assert_poses_equal(samples.values[:, :7], walk[HEAD])


@given(st.lists(st.floats(allow_nan=False).map(repr), min_size=3, max_size=4), st.sampled_from(list(VECTOR_FORMATS)))
def test_vector_components_are_unchanged(values, name):
    assert parse_vector(VECTOR_FORMATS[name](values)) == values


@pytest.mark.parametrize("cell", ["1,234,567", "1 234 567,5", "(a, b, c)", "X=1 Y=2", "2020-01-01 10:00:00", ""])
def test_other_cells_are_not_vectors(cell):
    assert parse_vector(cell) == []


@pytest.mark.parametrize(("prefix", "delimiter"), [("", " "), ("  ", "   "), ("# ", " "), ("", ":"), ("", "~")])
def test_rare_delimiters(prefix, delimiter, walk, write_file, read_recordings, assert_poses_equal):
    lines = [prefix.strip("#") + delimiter.join(map(str, row[:8])) for row in walk.to_numpy()]
    path = write_file("study/a.txt", "\n".join(["Study 4 day 2", prefix + delimiter.join(COLUMNS), *lines]))
    assert_poses_equal(read_recordings(path, PREAMBLE + HEAD_TABLE)[0].values[:, :7], walk[HEAD])
    with pytest.raises(WearerError, match="its columns are t, px"):
        read_recordings(path.parent)


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%S.%f+01:00",
        "%H:%M:%S:%f",
        '"%d.%m.%Y %H:%M:%S,%f"',
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%Y.%m.%d-%H.%M.%S:%f",
    ],
)
def test_clock_times_across_midnight(time_format, walk, write_file, read_recordings):
    times = np.datetime64("2020-01-31T23:59:59.5") + (walk.time_s.to_numpy() * 1e6).astype("m8[us]")
    rows = [
        [time.strftime(time_format), *pose] for time, pose in zip(times.tolist(), walk[HEAD].to_numpy(), strict=True)
    ]
    (samples,) = read_recordings(write_file("a.csv", COLUMNS, rows), PREAMBLE.replace('"s"', '"ms"') + HEAD_TABLE)
    np.testing.assert_allclose(samples.time, walk.time_s, atol=2e-6)


def test_whole_second_clock_times_are_rejected(write_file, read_recordings):
    rows = [[f"10:00:0{row // 72}", 0, 1.6, 0, 0, 0, 0, 1] for row in range(216)]
    with pytest.raises(WearerError, match="t has 72 rows per timestamp"):
        read_recordings(write_file("a.csv", COLUMNS, rows), PREAMBLE + HEAD_TABLE)


@pytest.mark.parametrize(
    ("true", "false", "setting"),
    [("T", "F", '"ok"'), ("VALID", "INVALID", '"ok"'), ("2", "0.00", '"ok"'), ("Good", "Poor", '{ ok = "good" }')],
)
def test_validity_flags(true, false, setting, walk, write_file, read_recordings):
    rows = [[*row[:8], false if 30 <= index < 40 else true] for index, row in enumerate(walk.to_numpy())]
    path = write_file("a.csv", [*COLUMNS, "ok"], rows)
    (samples,) = read_recordings(path, f"{PREAMBLE}{HEAD_TABLE}valid = {setting}")
    assert np.flatnonzero(np.isnan(samples.values[:, 0])).tolist() == list(range(30, 40))
    if true == "Good":
        with pytest.raises(WearerError, match="ok is 'good', which is neither true nor false"):
            read_recordings(path, f'{PREAMBLE}{HEAD_TABLE}valid = "ok"')


def test_placeholder_poses_are_untracked(write_file, read_recordings):
    poses = [[0, 0, 0, 0, 0, 0], [0, 1.6, 0, 0, 0, 0], [0, 0, 0, 0, 20, 0]]
    rows = [[row / 72, *pose] for row, pose in enumerate(poses)]
    path = write_file("head_movement_T001.csv", ["time", "pos_x", "pos_y", "pos_z", "rot_x", "rot_y", "rot_z"], rows)
    assert np.isnan(read_recordings(path)[0].values[:, :7]).sum(axis=1).tolist() == [7, 0, 0]


@pytest.mark.parametrize(
    ("axes", "order", "rotation", "cells"),
    [
        ("unreal", "xyz", '["Roll", "Pitch", "Yaw"]', "-10,30,0,"),
        ("unreal", "xyz", '{ pitch = "Pitch", yaw = "Yaw", roll = "Roll" }', "-10,30,0,"),
        ("unreal", "xyz", '"Rotator"', ",,,P=-10.0 Y=30.0 R=0.0"),
        ("unity", "zxy", '{ pitch = "Pitch", yaw = "Yaw", roll = "Roll" }', "10,30,0,"),
    ],
)
def test_rotation_only_euler_angles(axes, order, rotation, cells, walk, write_file, read_recordings):
    layout = f'time = "t"\ntime_unit = "s"\naxes = "{axes}"\nrotation = "euler"\nangle_unit = "degrees"\n'
    layout += f'euler_order = "{order}"\n[head]\nrotation = {rotation}'
    (samples,) = read_recordings(write_file("a.csv", f"t,Pitch,Yaw,Roll,Rotator\n0,{cells}\n"), layout)
    np.testing.assert_allclose(samples.values[0, :7], [np.nan] * 3 + [*walk[HEAD[3:]].iloc[0]], atol=1e-6)


@pytest.mark.parametrize("first_row", ["0;;;", '0;"two\nlines";(0, 1, 0);(0, 0, 0, 1)'])
def test_vector_columns_are_found_after_an_irregular_first_row(first_row, write_file, read_recordings):
    path = write_file(
        "a.csv", f"t;note;pos;rot\n{first_row}\n0.01;;(0,25, 1,5, 0,0);(0, 0, 0, 1)\n".replace("0.01", "0,01")
    )
    (samples,) = read_recordings(path, PREAMBLE + '[head]\nposition = "pos"\nrotation = "rot"')
    assert samples.values[1, :7].tolist() == [0.25, 1.5, 0, 0, 0, 0, 1]


def test_head_from_forward_and_up_vectors(walk, write_file, read_recordings, assert_poses_equal):
    forward, up = rotate_vectors(walk[HEAD[3:]].to_numpy()[0], np.array([[0, 0, -1], [0, 1, 0]]))
    path = write_file("a.csv", [*COLUMNS[:4], *"abcdef"], [[*row[:4], *forward, *up] for row in walk.to_numpy()])
    for keys in ('direction = "{a,b,c}"', 'direction = "{a,b,c}"\nup = "{d,e,f}"'):
        (samples,) = read_recordings(path, f'{PREAMBLE}[head]\nposition = "p{{x,y,z}}"\n{keys}')
        assert_poses_equal(samples.values[:, :7], walk[HEAD])


@pytest.mark.parametrize("key", ["direction", "rotation"])
def test_gaze_directions_with_empty_cells(key, write_file, read_recordings):
    angles = np.radians(np.linspace(5, 12, 72))
    gazes = [f"({np.sin(angle):.5f}, 0, {np.cos(angle):.5f})" * (row >= 60) for row, angle in enumerate(angles)]
    text = "t;pos;rot;gaze\n" + "".join(f"{row / 72};(0, 1.6, 0);(0, 0, 0, 1);{gazes[row]}\n" for row in range(72))
    layout = PREAMBLE.replace("openxr", "unity") + 'gaze = "head"\n[head]\nposition = "pos"\nrotation = "rot"\n'
    (samples,) = read_recordings(write_file("a.csv", text), f'{layout}[left_eye]\n{key} = "gaze"')
    gaze = samples.values[:, PARTS["left_eye"].columns]
    assert np.isnan(gaze[:60]).all()
    np.testing.assert_allclose(gaze[60:, 1], -np.sin(angles[60:] / 2), atol=1e-4)


@pytest.mark.parametrize("chunk_length", [2_000_000, 500])
@pytest.mark.parametrize("time_column", ["Timestamp", "timestep"])
def test_eyenavgs_rows(time_column, chunk_length, walk, write_file, read_recordings, assert_poses_equal, monkeypatch):
    monkeypatch.setattr(header, "_CHUNK_LENGTH", chunk_length)
    names = [f"{name}{axis}" for name in ("Position", "Quaternion", "GazePos", "GazeQ") for axis in "XYZW"]
    names = ["ViewIndex", *(name for name in names if not re.fullmatch(".*Pos.*W", name)), time_column]
    rows = []
    for index, (time, *pose) in enumerate(walk.to_numpy()[:, :8]):
        for view in (0, 1):
            eye = [*(pose[:3] + rotate_vectors(np.array(pose[3:]), np.array([0.064 * view - 0.032, 0, 0]))), *pose[3:]]
            rows.append([view, *eye, *(eye if index >= 10 else [0] * 6 + [1]), 1000 * time + 12 * view])
    (samples,) = read_recordings(write_file("a.csv", names, [*rows, rows[-2]]))
    np.testing.assert_allclose(samples.time, walk.time_s)
    assert_poses_equal(samples.values[:, :7], walk[HEAD])
    eyes = samples.values[:, PARTS["left_eye"].columns.start : PARTS["ipd"].columns.stop]
    assert np.isnan(eyes[:10]).all()
    np.testing.assert_allclose(eyes[10:], [[0, 0, 0, 1, 0, 0, 0, 1, 0.064]] * 62, atol=1e-5)


def test_questset_layout(walk, write_file, read_recordings, assert_poses_equal):
    suffixes = [f"Pos{axis}" for axis in "XYZ"] + [f"Orientation{axis}" for axis in "XYZW"]
    names = ["time", *(device + suffix for device in ("Head", "LeftTouch", "RightTouch") for suffix in suffixes)]
    (samples,) = read_recordings(write_file("a.csv", names, walk.to_numpy()))
    assert_poses_equal(samples.values[:, PARTS["right"].columns], walk[list(PARTS["right"].channels)])


def test_tuple_files_with_device_names_in_columns(write_file, read_recordings):
    for device, stem, x in (("Head", "HeadPositionLog_A", 0), ("LeftHand", "LeftHandLog_A", -0.25)):
        write_file(f"a/{stem}.csv", f"Timestamp(ns),{device}Position,{device}Rotation\n0,({x}, 1, 0),(0, 0, 0)\n")
    (samples,) = read_recordings(write_file("a/EyeGazeLog_A.csv", "Timestamp(ns),HitPosition\n0,(1, 1, 3)\n").parent)
    assert samples.values[0, PARTS["left"].columns].tolist() == [-0.25, 1, 0, 0, 0, 0, 1]
