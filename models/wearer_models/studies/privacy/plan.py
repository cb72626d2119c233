"""Selects the defences that the audit evaluates on the given recordings."""

from collections.abc import Mapping, Sequence

import numpy as np

from wearer_models.core.channels import EYES, PARTS
from wearer_models.core.features import concatenate_features
from wearer_models.defences.defence import Defence
from wearer_models.defences.filters import create_noise_filter, create_withholding_filter
from wearer_models.defences.registry import create_defence, create_sweep
from wearer_models.features.behavr import FEATURE_NAMES
from wearer_models.studies.executor import StudyExecutor
from wearer_models.studies.labels import GROUP_LABELS, format_channel_label
from wearer_models.studies.privacy.observers import SMOOTHING_CUTOFF_HZ
from wearer_models.studies.report import StudyReport
from wearer_models.studies.sensor_groups import DEFAULT_VARIANT, SensorGroupPlan, select_features
from wearer_models.studies.splits import get_person_indexes

_SWEEPS = {
    "lowpass": (
        "Band limiting",
        "A causal second-order low-pass filter with this cutoff in Hz. Its delay counts as distortion. A linear filter "
        "can be inverted unless the result is also rounded, and no observer here tries to.",
        ["lowpass=8,2,0.5", "lowpass=8,2+precision=0.01"],
    ),
    "spectral": (
        "Spectral noise",
        "Noise from 1 to 27 Hz on the devices' poses, of this many metres and radians, with a new spectrum for each "
        "recording.",
        ["spectral=0.002,0.015,0.1"],
    ),
    "rate": ("A lower rate", "The values are updated only at this rate in Hz.", ["rate=20,5,1"]),
    "precision": (
        "Lower precision",
        "Values are rounded to this many metres or radians.",
        ["precision=0.003,0.03,0.2"],
    ),
}
"""The title, the method and the specifications of each section that sweeps a strength."""
DEFENCE_NAMES = ("velocities", "noise", "height", *_SWEEPS)
"""The optional sections, whose defences modify values. Withholding sensor groups is always evaluated."""
BASELINE_ROW = "Everything, unaltered"
_TOP_FEATURE_COUNT = 10
_NOISE_SCALES = (0.5, 2)
_HEIGHT_ROWS = {
    "Height jitter of 5 cm": "height=0.05",
    "Height offset of 5 cm": "height-offset=0.05",
    "Height offset of 15 cm": "height-offset=0.15",
    "Height fixed at 1.6 m": "height-fixed=1.6",
}


class DefencePlan(SensorGroupPlan):
    """The defence None is the baseline, which shares all samples unmodified."""

    def __init__(self, executor: StudyExecutor, report: StudyReport, clip_duration_s: float) -> None:
        super().__init__(executor, report)
        self.clip_duration_s = clip_duration_s
        self.chance_percent = 100 / len(get_person_indexes(self.enrollment))
        self.rows: dict[str, Mapping[str, Defence | None]] = {}
        """The defence of each row, by section name."""
        self.single_group_defences = {GROUP_LABELS[group]: self._share_groups({group}) for group in self.groups}
        self.withholding_defences: dict[str, Defence | None] = {}
        for group in self.groups if len(self.groups) > 1 else ():
            self.withholding_defences[GROUP_LABELS[group]] = self._share_groups({*self.groups} - {group})
        if self._has_body_channels("head_") and self._has_body_channels("left_", "right_"):
            self.withholding_defences["Controllers"] = create_defence("no-controllers")

    @property
    def altering_defences(self) -> dict[str, Defence]:
        """The defences of the optional and custom sections, by row."""
        rows = (row for name, rows in self.rows.items() if name not in ("alone", "withheld") for row in rows.items())
        return {row: defence for row, defence in rows if defence and row != "Body alone"}

    def add_sections(self, defence_names: Sequence[str], custom_defences: Mapping[str, Defence]) -> None:
        """Add a section or an omission for the withholding defences, each of `defence_names`, and `custom_defences`."""
        method = (
            f"How often the wearer ranks first after {self.clip_duration_s:g} s of a test recording; for unaltered "
            "data, this is the top-1 of the live study. Here and below, each recipe is retrained on enrolment with the "
            "same defence. Where values are altered, further observers drop the altered channels, or smooth them at "
            f"{SMOOTHING_CUTOFF_HZ:g} Hz. The best observer is chosen on the test clips, which favours the observer. "
            "Distortion is the root mean square error of the parts that a defence changes."
        )
        rows = {f"{name} alone": defence for name, defence in self.single_group_defences.items()}
        self._add_section("alone", "Each sensor group alone", method, rows)
        if rows := {f"Without {name.lower()}": defence for name, defence in self.withholding_defences.items()}:
            self._add_section("withheld", "Withholding a group", "Everything else is shared unaltered.", rows)
        else:
            self.report.add_omission("Withholding a group", "There is one sensor group, so nothing would be left.")
        builders = {
            "velocities": self._add_velocity_section,
            "noise": self._add_noise_section,
            "height": self._add_height_section,
        }
        for name in defence_names:
            if name in builders:
                builders[name]()
            else:
                title, method, specifications = _SWEEPS[name]
                sweep = {row: defence for text in specifications for row, defence in create_sweep(text).items()}
                self._add_section(name, title, method, sweep)
        if custom_defences:
            self._add_section("custom", "Your defences", "The defences that were named for this run.", custom_defences)

    def _add_section(self, name: str, title: str, method: str, rows: Mapping[str, Defence | None]) -> None:
        self.report.add_section(name, title, method)
        self.rows[name] = rows if None in rows.values() else {BASELINE_ROW: None, **rows}

    def _has_body_channels(self, *prefixes: str) -> bool:
        return self.is_tracked(select_features("body", lambda channel: channel.startswith(prefixes)), self.enrollment)

    def _share_groups(self, groups: set[str]) -> Defence | None:
        """Return the defence that withholds all parts outside `groups`."""
        if len(groups) == len(self.groups):
            return None
        parts = tuple(name for name, part in PARTS.items() if part.group not in groups)
        return Defence.from_builtin(create_withholding_filter, parts)

    def _add_velocity_section(self) -> None:
        title = "Sharing only velocities"
        if "body" not in self.groups:
            self.report.add_omission(title, "There is no body data.")
            return
        method = (
            "Only the velocities of the headset and controllers are shared, and no other group. The observer "
            "integrates them from a standard pose. The distortion is that of this reconstruction."
        )
        body_row = {"Body alone": defence} if (defence := self.single_group_defences["Body"]) else {}
        self._add_section(
            "velocities", title, method, {**body_row, "Body velocities alone": create_defence("velocities")}
        )

    def _add_noise_section(self) -> None:
        title = "Noise on the top features"
        fits = {group: self.request_fit(self.create_fit(select_features(group))) for group in self.groups}
        self.run_experiments("Finding the top features")
        features = concatenate_features(self.features[DEFAULT_VARIANT][item.index] for item in self.enrollment)
        deviations = {}
        for group, fit in fits.items():
            for name in self.rank_features(fit, _TOP_FEATURE_COUNT):
                prefix, separator, suffix = name.split()[0].partition("eye_difference")
                for channel in [eye + suffix for eye in EYES] if separator else [prefix]:
                    column_index = FEATURE_NAMES[group].index(f"{channel} mean")
                    deviations[channel] = float(np.nanstd(features.sets[group][:, column_index]))
        if not deviations:
            self.report.add_omission(title, "No feature distinguishes these people.")
            return
        method = (
            f"The channels of the {_TOP_FEATURE_COUNT} top features of each group's BehaVR forest get Gaussian noise, "
            "redrawn each second. Its standard deviation is a multiple of the channel's spread (standard deviation) "
            f"over all enrolment. The channels: {', '.join(map(format_channel_label, deviations))}."
        )
        rows = {}
        for scale in _NOISE_SCALES:
            scaled_deviations = {channel: scale * deviation for channel, deviation in deviations.items()}
            defence = Defence.from_builtin(create_noise_filter, scaled_deviations)
            rows[f"Noise of {scale} spreads on the top features"] = defence
        self._add_section("noise", title, method, rows)

    def _add_height_section(self) -> None:
        title = "Hiding head height"
        if not self._has_body_channels("head_py"):
            self.report.add_omission(title, "There is no head position.")
            return
        method = "Gaussian noise on the headset's height, drawn for each sample or once for each recording."
        self._add_section("height", title, method, {row: create_defence(text) for row, text in _HEIGHT_ROWS.items()})
