"""Checks that a recording is physically plausible, and names the likely cause if it is not.

A finding is fatal only if no real recording should produce it. Those findings rest on the head's own frame, so that a
tilted, scaled or shifted play space passes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from wearer.common.progress import MessageCallback
from wearer.importers.conventions import Conventions
from wearer.importers.excerpts import Excerpt, compute_lengths, compute_quantile, mask_rows, select_runs
from wearer_models.core.arrays import FloatArray
from wearer_models.core.channels import DEVICES, EYES, HANDS, PARTS
from wearer_models.core.quaternions import multiply_quaternions, rotate_vectors
from wearer_models.core.samples import Samples

_CONTROLLERS = DEVICES[1:]
_MAX_REACH_M = 1.2
_MIN_HEIGHT_M, _MAX_HEIGHT_M = 0.9, 2.2
_MIRRORED_AXES = "axes is probably wrong: z is mirrored, as between Unity and OpenXR"


@dataclass(frozen=True)
class Finding:
    message: str
    is_fatal: bool = False
    invalid_sensors: tuple[str, ...] = ()
    """Sensors whose readings are meaningless."""


def check_plausibility(excerpt: Excerpt, conventions: Conventions | None = None) -> list[Finding]:
    """Return the first fatal finding of `excerpt`, or else all findings. `conventions` are those of its logger."""
    findings: list[Finding] = []
    with np.errstate(all="ignore"):
        for check in (_check_scale, _check_continuity, _check_head, _check_vertical_axis, _check_forward_axis):
            findings += check(excerpt)
        findings += [*_check_hands(excerpt), *_check_eyes(excerpt, conventions), *_check_units(excerpt, conventions)]
    return [finding for finding in findings if finding.is_fatal][:1] or findings


def report_table_findings(batches: Iterable[Samples], name: str, on_message: MessageCallback) -> Iterator[Samples]:
    """Yield the `batches` of the recording table `name` unchanged, then pass each finding to `on_message`."""
    excerpts: list[Excerpt] = []
    placeholder_counts = dict.fromkeys(DEVICES, 0)
    for batch in batches:
        excerpts.append(Excerpt.from_samples(batch, select_runs(len(batch), len(batch) // 32 if excerpts else 512)))
        for device in DEVICES:
            poses = batch.values[:, PARTS[device].columns]
            placeholder_counts[device] += int((~(np.abs(poses[np.abs(poses[:, 6]) == 1, :6]) > 0).any(axis=1)).sum())
        yield batch
    messages = [finding.message for finding in check_plausibility(Excerpt.concatenate(excerpts))]
    if counts := [f"{count:,} of {device}" for device, count in placeholder_counts.items() if count]:
        messages.append(f"it has identity poses ({', '.join(counts)}), which are placeholders for lost tracking")
    for message in messages:
        on_message(f"{name}: {message}. The table is stored unchanged")


def _is_long(excerpt: Excerpt) -> bool:
    """Return whether `excerpt` covers more than a single movement, such as a nod or a sidestep."""
    return excerpt.time.size > 0 and bool(np.ptp(excerpt.time) >= 8)


def _compute_reachable_offsets(excerpt: Excerpt) -> FloatArray:
    """Return the mean vector from the head to those controllers that move and are within reach."""
    offsets = np.stack([excerpt.compute_offsets(name) for name in _CONTROLLERS])
    distances = compute_lengths(offsets)
    is_held = ((distances > 0.05) & (distances < _MAX_REACH_M))[..., None]
    mean: FloatArray = np.where(is_held, offsets, 0).sum(axis=0) / is_held.sum(axis=0)
    return mean


def _check_scale(excerpt: Excerpt) -> Iterator[Finding]:
    left, right = (excerpt.compute_offsets(name) for name in _CONTROLLERS)
    distance = compute_quantile(compute_lengths(np.concatenate([left, right])))
    speed, height = compute_quantile(compute_lengths(excerpt.velocity)), excerpt.height
    is_scaled_height = any(_MIN_HEIGHT_M < height / factor < _MAX_HEIGHT_M for factor in (100, 1000))
    is_large = is_scaled_height or compute_quantile(compute_lengths(left - right)) > 4 * _MAX_REACH_M
    radius, cause = abs(compute_quantile(excerpt.turn_radii)), "length_unit is probably wrong"
    if (distance > 10 and is_large) or 1e-4 < distance < 0.02:
        yield Finding(f"the hands are {distance:.3g} m from the head; {cause}", is_fatal=True)
    elif 0.02 < distance < _MAX_REACH_M:
        return
    elif is_scaled_height:
        yield Finding(f"the head is {height:.0f} m up and moves at {speed:.3g} m/s; {cause}", is_fatal=speed > 3)
    elif speed > 15 or radius > 2:
        yield Finding(
            f"the head moves at {speed:.3g} m/s; unless it is in a vehicle, length_unit or time_unit is wrong"
        )
    elif 0 < height < _MAX_HEIGHT_M / 100 and excerpt.compute_spread(1) < height / 10 and speed > 0:
        yield Finding(f"the head stays {height * 1000:.3g} mm above the floor; {cause}")


def _check_continuity(excerpt: Excerpt) -> Iterator[Finding]:
    steps = np.diff(excerpt.positions, axis=1)
    lengths = compute_lengths(steps).min(axis=1)
    is_jump = (lengths > 0.005) & ~(lengths < 0.25 * excerpt.duration_s) & (np.vecdot(steps[:, 0], steps[:, 1]) < 0)
    if compute_quantile(mask_rows(is_jump.astype(float), np.isfinite(lengths)), 0.4) == 1:
        yield Finding(
            f"the head zigzags by {compute_quantile(lengths) * 1000:.0f} mm from row to row; the rows probably "
            "alternate between eyes (set eye_rows) or devices (set rows)",
            is_fatal=True,
        )


def _check_head(excerpt: Excerpt) -> Iterator[Finding]:
    up = compute_quantile(excerpt.head_axes[:, 1, 1])
    roll = compute_quantile(np.abs(excerpt.head_axes[:, 0, 1]))
    if up < -0.5:
        cause = "the rotation's columns are probably in another order than x, y, z, w"
        yield Finding(f"the head is upside down; {cause}", is_fatal=True)
    elif excerpt.steady_axes[1][0] < 0.45:
        yield Finding("the head tumbles about all axes; angle_unit or the rotation's columns are wrong", is_fatal=True)
    elif up < 0.6 or roll > 0.42:
        tilt = f"the head is tilted by {np.degrees(np.arccos(up)):.0f} degrees"
        yield Finding(f"{tilt}; unless the scene's frame is tilted or the wearer reclines, check axes and euler_order")


def _check_vertical_axis(excerpt: Excerpt) -> Iterator[Finding]:
    (turn_axis, *_), (steadiness, second_steadiness, _) = excerpt.steady_axes
    turns_sideways = abs(turn_axis[1]) < 0.35 and 1 - second_steadiness > max(4 * (1 - steadiness), 0.03)
    hands = excerpt.convert_to_head_frame(_compute_reachable_offsets(excerpt))
    symptoms = {
        "the head turns about its own horizontal axis": turns_sideways,
        "the hands stay above the head": compute_quantile(hands[:, 1], 0.1) > 0.1
        and compute_quantile(_compute_reachable_offsets(excerpt)[:, 1], 0.1) > 0,
        "the hands stay to one side of the head": max(compute_quantile(sign * hands[:, 0], 0.1) for sign in (1, -1))
        > 0.25,
    }
    evidence = [symptom for symptom, is_present in symptoms.items() if is_present]
    cause, height = "axes is probably wrong: another axis points up", excerpt.height
    location = f"the head is {abs(height):.2f} m {'below' if height < 0 else 'above'} the floor"
    for axis in range(3) if not 0.7 < height < 2.4 else ():
        coordinate = compute_quantile(excerpt.positions[:, 0, axis])
        # In a tilted frame, the top of the head points along the axis that has its height.
        is_tilted_frame = compute_quantile(excerpt.head_axes[:, 1, axis]) * np.sign(coordinate) > 0.5
        if _MIN_HEIGHT_M < abs(coordinate) < _MAX_HEIGHT_M and not is_tilted_frame:
            if excerpt.compute_spread(1) > max(0.3, 5 * excerpt.compute_spread(axis)):
                evidence.append(f"moves vertically while a horizontal coordinate stays at {abs(coordinate):.2f} m")
            if evidence:
                yield Finding(f"{location}, and {evidence[0]}; {cause}", is_fatal=True)
                return
    if evidence:
        yield Finding(
            f"{evidence[0]}; {cause}", is_fatal=bool(turns_sideways and second_steadiness < 0.8 and _is_long(excerpt))
        )
    elif -_MAX_HEIGHT_M < height < -_MIN_HEIGHT_M and excerpt.compute_spread(1) < 0.3:
        yield Finding(
            f"{location}; unless the scene's origin is above it, axes is wrong: the vertical axis points down"
        )


def _check_forward_axis(excerpt: Excerpt) -> Iterator[Finding]:
    offsets = _compute_reachable_offsets(excerpt)
    back = excerpt.head_axes[:, 2]
    # Lowered hands are behind a head that looks up, so they must be behind it in the horizontal plane too.
    horizontal_back = back * [1, 0, 1] / compute_lengths(back[:, ::2])[:, None]
    behind = np.minimum(np.vecdot(offsets, back), np.vecdot(offsets, horizontal_back))
    speed = compute_lengths(excerpt.velocity)
    walks_backwards = compute_quantile(mask_rows(np.vecdot(excerpt.velocity, back) / speed, speed > 0.5), 0.2) > 0.6
    # A headset is in front of the neck, so it moves in the direction in which it turns, unless the wearer walks.
    radii = mask_rows(excerpt.turn_radii, (np.abs(excerpt.turn_radii) < 0.25) & (speed < 0.5))
    pivots_in_front = _is_long(excerpt) and np.isfinite(radii).sum() >= 40 and compute_quantile(radii, 0.75) < 0
    symptoms = {
        "the wearer walks backwards": walks_backwards,
        "the hands are behind the head": compute_quantile(behind) > 0.18,
        "the head pivots about a point in front of the face": pivots_in_front,
    }
    if evidence := [symptom for symptom, is_present in symptoms.items() if is_present]:
        is_fatal = bool(len(evidence) > 1 or pivots_in_front or compute_quantile(behind, 0.25) > 0.25)
        yield Finding(f"{' and '.join(evidence)}; {_MIRRORED_AXES}", is_fatal)


def _check_hands(excerpt: Excerpt) -> Iterator[Finding]:
    for pair in (_CONTROLLERS, HANDS):
        offsets = {name: excerpt.compute_offsets(name) for name in pair}
        distances = {name: compute_lengths(offset) for name, offset in offsets.items()}
        if distant := tuple(name for name in pair if compute_quantile(distances[name], 0.1) > _MAX_REACH_M):
            distance = f"{' and '.join(distant)}: {compute_quantile(distances[distant[0]]):.3g} m from the head"
            yield Finding(f"{distance}; head and hands are in different reference spaces", invalid_sensors=distant)
        elif copies := tuple(name for name in pair if compute_quantile(distances[name], 0.9) == 0):
            yield Finding(f"{' and '.join(copies)}: at the head's position, as for a lost controller")
        left, right = (mask_rows(offsets[name], distances[name] < _MAX_REACH_M) for name in pair)
        if compute_quantile(excerpt.convert_to_head_frame(right - left)[:, 0], 0.7) < -0.02:
            yield Finding(f"{' and '.join(pair)} appear swapped: the left hand is mostly to the right of the other")


def _is_constant(quaternions: FloatArray) -> bool:
    tracked = quaternions[np.isfinite(quaternions).all(axis=1)]
    return len(tracked) > 0 and compute_quantile(compute_lengths(tracked - tracked[0]), 1) < 1e-5


def _check_eyes(excerpt: Excerpt, conventions: Conventions | None) -> Iterator[Finding]:
    head = excerpt.rotations[:, 0]
    gazes = {name: excerpt.readings[name][:, 0] for name in EYES}
    # A world-frame gaze that equals a constant head rotation is no evidence of a failed eye tracker.
    is_testable = not (conventions and conventions.gaze_frame == "world" and _is_constant(head))
    frozen = [
        name for name, gaze in gazes.items() if _is_constant(gaze) or _is_constant(multiply_quaternions(head, gaze))
    ]
    if frozen and is_testable:
        yield Finding(f"{' and '.join(frozen)}: the gaze never moves, so eye tracking was off", False, tuple(frozen))
    else:
        back = rotate_vectors(np.concatenate(list(gazes.values())), np.array([0.0, 0.0, 1.0]))
        if (angle := compute_quantile(np.degrees(np.arccos(np.clip(back[:, 2], -1, 1))))) > 50:
            cause = "gaze (head or world) or axes is probably wrong"
            yield Finding(f"the eyes look {angle:.0f} degrees away from the head's direction; {cause}", is_fatal=True)
    if (ipd_mm := 1000 * compute_quantile(excerpt.readings["ipd"][:, 0, 0])) < 45 or ipd_mm > 85:
        message = f"the eyes are {ipd_mm:.3g} mm apart, so the scene is scaled or length_unit is wrong"
        yield Finding(message, invalid_sensors=("ipd",))


def _check_units(excerpt: Excerpt, conventions: Conventions | None) -> Iterator[Finding]:
    if (rate_hz := 2 / compute_quantile(excerpt.duration_s)) < 5:
        yield Finding(f"the sample rate is only {rate_hz:.3g} Hz; check the time column and its unit")
    uses_degrees = conventions and conventions.rotation_format == "euler" and conventions.units_per_radian > 1
    # Three angles of at most 2 pi degrees give a rotation of at most 11 degrees.
    if uses_degrees and 0 < compute_quantile(compute_lengths(excerpt.rotations[:, 0, :3]), 1) < np.sin(np.radians(5.5)):
        yield Finding("the head never turns by more than 11 degrees; angle_unit is probably radians")
