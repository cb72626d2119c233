"""Channel names and column order, from which the wire format, the tables and the feature names derive.

OpenXR conventions hold throughout: metres, seconds, radians, right-handed, +Y up, -Z forward, quaternions x y z w.
"""

from dataclasses import dataclass

POSITION = ("px", "py", "pz")
ROTATION = ("qx", "qy", "qz", "qw")
POSE = POSITION + ROTATION
VELOCITY = ("vx", "vy", "vz", "wx", "wy", "wz")

DEVICES = ("head", "left", "right")
EYES = ("left_eye", "right_eye")
HANDS = ("left_hand", "right_hand")
SENSOR_GROUPS = ("body", "eyes", "hands", "face")

FINGERS = ("index", "middle", "ring", "little")
JOINTS = (
    "palm",
    "wrist",
    *(f"thumb_{bone}" for bone in ("metacarpal", "proximal", "distal", "tip")),
    *(f"{finger}_{bone}" for finger in FINGERS for bone in ("metacarpal", "proximal", "intermediate", "distal", "tip")),
)


def _add_sides(*names: str, sides: tuple[str, ...] = ("l", "r")) -> tuple[str, ...]:
    return tuple(f"{name}_{side}" for name in names for side in sides)


_LIP_QUADRANTS = ("lb", "lt", "rb", "rt")
FACE_WEIGHTS = (
    *_add_sides("brow_lowerer", "cheek_puff", "cheek_raiser", "cheek_suck"),
    *_add_sides("chin_raiser", sides=("b", "t")),
    *_add_sides("dimpler", "eyes_closed", "eyes_look_down", "eyes_look_left", "eyes_look_right", "eyes_look_up"),
    *_add_sides("inner_brow_raiser"),
    *("jaw_drop", "jaw_sideways_left", "jaw_sideways_right", "jaw_thrust"),
    *_add_sides("lid_tightener", "lip_corner_depressor", "lip_corner_puller"),
    *_add_sides("lip_funneler", sides=_LIP_QUADRANTS),
    *_add_sides("lip_pressor", "lip_pucker", "lip_stretcher"),
    *_add_sides("lip_suck", sides=_LIP_QUADRANTS),
    *_add_sides("lip_tightener"),
    "lips_toward",
    *_add_sides("lower_lip_depressor"),
    *("mouth_left", "mouth_right"),
    *_add_sides("nose_wrinkler", "outer_brow_raiser", "upper_lid_raiser", "upper_lip_raiser"),
)
TONGUE_WEIGHTS = (
    *("tongue_tip_interdental", "tongue_tip_alveolar"),
    *("tongue_front_dorsal_palate", "tongue_mid_dorsal_palate", "tongue_back_dorsal_velar"),
    *("tongue_out", "tongue_retreat"),
)


@dataclass(frozen=True)
class Part:
    """Channels that a device reports together: all are tracked, or none is."""

    name: str
    group: str
    channels: tuple[str, ...]
    columns: slice
    bit_mask: int


def _create_parts() -> dict[str, Part]:
    def add_prefix(prefix: str, suffixes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{prefix}_{suffix}" for suffix in suffixes)

    joint_poses = tuple(channel for joint in JOINTS for channel in add_prefix(joint, POSE))
    definitions = []
    for device in DEVICES:
        definitions += [(device, "body", add_prefix(device, POSE))]
        definitions += [(f"{device}_velocity", "body", add_prefix(device, VELOCITY))]
    definitions += [(eye, "eyes", add_prefix(eye, ROTATION)) for eye in EYES]
    definitions += [("ipd", "eyes", ("ipd",))]
    definitions += [(hand, "hands", add_prefix(hand, joint_poses)) for hand in HANDS]
    definitions += [("face", "face", add_prefix("face", FACE_WEIGHTS))]
    definitions += [("tongue", "face", add_prefix("face", TONGUE_WEIGHTS))]

    parts, start = {}, 0
    for index, (name, group, channels) in enumerate(definitions):
        parts[name] = Part(name, group, channels, slice(start, start + len(channels)), 1 << index)
        start += len(channels)
    return parts


PARTS = _create_parts()
CHANNELS = tuple(channel for part in PARTS.values() for channel in part.channels)
COLUMN_INDEX = {channel: index for index, channel in enumerate(CHANNELS)}
CHANNEL_COUNT = len(CHANNELS)
