"""Tests of the layout template that is printed for unknown files, and of files that are named for their device."""

import pytest

from wearer.importers.patterns import expand_braces
from wearer_models.core.channels import DEVICES, PARTS
from wearer_models.core.errors import WearerError

UXF_COLUMNS = ["time", "pos_x", "pos_y", "pos_z", "rot_x", "rot_y", "rot_z"]
HEAD_ONLY_LAYOUT = (
    'time = "time"\ntime_unit = "s"\nlength_unit = "m"\naxes = "unity"\nrotation = "euler"\neuler_order = "zxy"\n'
    'angle_unit = "degrees"\n[head]\nposition = "pos_{x,y,z}"\nrotation = "rot_{x,y,z}"'
)


def get_sensor_tables(layout):
    return {name: table for name, table in layout.items() if isinstance(table, dict)}


@pytest.mark.parametrize(
    ("expected", "distractors"),
    [
        ({"head": ("head_p{x,y,z}", "head_r{x,y,z}")}, ["{left,right}foot_{p,r}{x,y,z}"]),
        ({"head": ("HmdPosition.{x,y,z}", "UnitQuaternion.{x,y,z,w}")}, ["HmdVelocity.{x,y,z}"]),
        ({"head": ("{x,y,z}", "q{x,y,z,w}")}, ["target_pos_{x,y,z}"]),
        ({"head": ("Camera Pos {X,Y,Z} (m)", "CameraQuat{X,Y,Z,W}")}, ["CameraEuler{X,Y,Z}", "CameraLocalPos{X,Y,Z}"]),
        ({"head": ("{x,y,z}_head", "q{x,y,z,w}_head")}, ["LeftEye{X,Y,Z}", "right_elbow_{pos,rot}_{x,y,z}"]),
        ({"head": ("P1_CenterEye_Pos[{0,1,2}]", "P1_CenterEye_Rot{X,Y,Z}")}, ["LeftWall{Pos,Rot}{X,Y,Z}"]),
        (
            {
                "head": ("HMD_{x,y,z}", "HMD_rot_{x,y,z}"),
                "left": ("HandL_{x,y,z}", "HandL_rot_{x,y,z}"),
                "right": ("rcontrollerpos{x,y,z}", "rcontrollerrot{x,y,z}"),
            },
            ["HandL_angular_velocity_{x,y,z}"],
        ),
    ],
)
def test_template_offers_only_the_right_columns(expected, distractors, write_file, infer_layout):
    templates = [*distractors, *(template for pair in expected.values() for template in pair)]
    names = ["deltaTime", "totalTime", *(name for template in templates for name in expand_braces(template))]
    layout = infer_layout(write_file("a.csv", names, [[1] * len(names)]))
    assert layout["time"] == "totalTime"
    assert {name: (*table.values(),) for name, table in get_sensor_tables(layout).items()} == expected


def test_template_leaves_an_ambiguous_column_open(write_file, infer_layout):
    names = ["t", *expand_braces("{A,B}_head_pos_{x,y,z}"), "Pitch", "Yaw", "Roll"]
    assert infer_layout(write_file("a.csv", names, [[1] * len(names)]))["head"] == {
        "position": "?{x,y,z}",
        "rotation": {"pitch": "Pitch", "yaw": "Yaw", "roll": "Roll"},
    }


def test_template_maps_eyes_as_eyes(write_file, infer_layout):
    text = "Time;HMDPosition;HMDRotation;LeftEyeStatus;LeftEyeForward\n0;(0, 1, 0);(0, 0, 0, 1);VALID;(0, 0, 1)\n"
    assert get_sensor_tables(infer_layout(write_file("a.csv", text))) == {
        "head": {"position": "HMDPosition", "rotation": "HMDRotation"},
        "left_eye": {"direction": "LeftEyeForward", "valid": "LeftEyeStatus"},
    }


def test_partial_hand_gets_a_message_and_no_template(write_file, infer_layout, read_recordings):
    names = ["Time", *expand_braces("{Wrist,ThumbTip}_{PosX,PosY,PosZ,RotX,RotY,RotZ,RotW}")]
    path = write_file("RightHandData.csv", names, [[1] * len(names)])
    assert infer_layout(path) is None
    with pytest.raises(WearerError, match=r"no head, and too few joints for a hand \(2 of 26\)"):
        read_recordings(path)


@pytest.fixture
def trackers(write_file):
    """A directory of UXF's tracker files for two trials."""
    for x, name in enumerate(("head", "lefthand", "right_controller", "left_foot")):
        for trial in (1, 2):
            path = write_file(f"trackers/{name}_movement_T00{trial}.csv", UXF_COLUMNS, [[0, x / 4, trial, 0, 0, 20, 0]])
    return path.parent


def test_uxf_layout_gives_one_recording_per_trial(trackers, read_recordings):
    starts = [PARTS[device].columns.start for device in DEVICES]
    actual = [(samples.values[0, starts].tolist(), samples.values[0, 1]) for samples in read_recordings(trackers)]
    assert actual == [([0, 0.25, 0.5], 1), ([0, 0.25, 0.5], 2)]


def test_template_has_a_file_for_each_device(trackers, infer_layout):
    files = {name: table["file"] for name, table in get_sensor_tables(infer_layout(trackers)).items()}
    assert files == {"head": "*head*", "left": "*lefthand*", "right": "*right_controller*"}


def test_hand_files_are_not_read_as_the_head(trackers, read_recordings, messages):
    with pytest.raises(WearerError, match=r"would also read lefthand_movement_T001\.csv and right_controller_"):
        read_recordings(trackers, HEAD_ONLY_LAYOUT)
    read_recordings(trackers / "lefthand_movement_T001.csv", HEAD_ONLY_LAYOUT)
    assert "its name contains lefthand, but the layout custom reads it as the head" in messages[0]
