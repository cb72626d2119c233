"""Display labels of sensor groups, channels and features."""

import re

from wearer_models.core.channels import SENSOR_GROUPS

GROUP_LABELS = dict(zip(SENSOR_GROUPS, ("Body", "Eyes", "Hands", "Face"), strict=True))

_PART_LABELS = {
    "head": "headset",
    "left": "left controller",
    "right": "right controller",
    "eye_difference": "left minus right eye",
}
_QUANTITY_LABELS = {"p": "position", "q": "quaternion", "v": "velocity", "w": "angular velocity"}
_STATISTIC_LABELS = {"min": "minimum", "max": "maximum", "std": "standard deviation"}
_SIDE_LABELS = {"l": "left", "r": "right", "b": "bottom", "t": "top"}


def format_channel_label(channel: str) -> str:
    """Return the display label of `channel`.

    >>> [format_channel_label(channel) for channel in ("head_py", "left_hand_index_tip_qw", "face_lip_suck_lb")]
    ['headset height', 'left hand index tip quaternion w', 'lip suck (left bottom)']
    """
    if channel == "ipd":
        return "distance between the eyes"
    if match := re.fullmatch(r"face_(.*?)(?:_([lrbt]{1,2}))?", channel):
        sides = f" ({' '.join(_SIDE_LABELS[side] for side in match[2])})" if match[2] else ""
        return match[1].replace("_", " ") + sides
    part, _, axis = channel.rpartition("_")
    quantity = "height" if axis == "py" else f"{_QUANTITY_LABELS[axis[0]]} {axis[1]}"
    return f"{_PART_LABELS.get(part, part.replace('_', ' '))} {quantity}"


def format_feature_label(name: str) -> str:
    """Return the display label of the feature `name`, which has the form "CHANNEL STATISTIC".

    >>> format_feature_label("right_wx std")
    'Right controller angular velocity x, standard deviation'
    """
    channel, statistic = name.split()
    return f"{format_channel_label(channel)}, {_STATISTIC_LABELS.get(statistic, statistic)}".capitalize()
