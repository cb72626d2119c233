"""BehaVR's adversaries, who observe one app, a group of similar apps, or all apps (sections 4.2.2 and 5.5)."""

from collections import defaultdict
from collections.abc import Sequence

from wearer_models.studies.behavr.plan import BehavrPlan, filter_by_apps, get_apps
from wearer_models.studies.executor import StudyRecording
from wearer_models.studies.experiment import Experiment
from wearer_models.studies.labels import GROUP_LABELS
from wearer_models.studies.report import Table
from wearer_models.studies.sensor_groups import DEFAULT_VARIANT, select_features
from wearer_models.studies.splits import filter_by_people, get_person_indexes, partition_ranges

_PAPER_APPS = {
    "Social": ("Neos VR", "Rec Room", "VRChat"),
    "Flight simulation": ("DCS World Steam Edition", "VTOL VR", "X-Plane 11"),
    "Golfing": ("Golf It!",),
    "Interactive navigation": (
        *("BONEWORKS", "Job Simulator", "Keep Talking and Nobody Explodes"),
        *("McOsu", "Space Engine", "Tabletop Simulator"),
    ),
    "Knuckle-walking": ("Gorilla Tag",),
    "Rhythm": ("Beat Saber",),
    "Shooting and archery": ("Elven Assassin", "No Man's Sky", "Pavlov VR"),
    "Teleportation": ("Derail Valley", "Hot Dogs, Horseshoes & Hand Grenades"),
}
PAPER_APP_GROUPS = frozendict({app: group for group, apps in _PAPER_APPS.items() for app in apps})
"""The group of each app, from the paper's Tables 1 and 6."""

_COVERAGE_NOTE = "A model is fitted only where at least half of the people are enrolled."


def normalize_app_name(app: str) -> str:
    """Return `app` without case, spaces or punctuation, for comparison.

    >>> normalize_app_name("Space Engine") == normalize_app_name("SpaceEngine") == normalize_app_name("space_engine")
    True
    """
    return "".join(filter(str.isalnum, app.casefold())) or app


def _group_apps(plan: BehavrPlan) -> dict[str, list[str]]:
    """Return the recorded apps by app group. An app that is absent from `plan.app_groups` forms its own group."""
    group_by_app = {normalize_app_name(app): group for app, group in plan.app_groups.items()}
    apps_by_group = defaultdict(list)
    for app in plan.apps:
        apps_by_group[group_by_app.get(normalize_app_name(app), app)].append(app)
    return apps_by_group


def _request_cell(
    plan: BehavrPlan, table: Table, cell: tuple[str, str], group: str, apps: Sequence[str], tests: list[StudyRecording]
) -> None:
    """Request the accuracy on `tests` of a model trained on `apps`, if their enrollment covers enough people."""
    if tests and plan.has_enough_people(training := filter_by_apps(plan.enrollment, *apps)):
        fit = plan.create_fit(select_features(group), training)
        plan.request_accuracy(table, *cell, plan.create_experiment(fit, tests=tests))


def _split_by_setting(plan: BehavrPlan, app: str) -> tuple[list[StudyRecording], list[StudyRecording]]:
    """Return the tests of `app` whose setting is unknown or in their person's enrollment, and its other tests."""
    enrolled = {(item.person_index, item.setting) for item in filter_by_apps(plan.enrollment, app) if item.setting}
    tests = filter_by_apps(plan.tests, app)
    comparable = filter_by_people(tests, *(person_index for person_index, _ in enrolled))
    unseen = [item for item in comparable if item.setting and (item.person_index, item.setting) not in enrolled]
    return [recording for recording in tests if recording not in unseen], unseen


def analyze_app_models(plan: BehavrPlan) -> None:
    test_apps, report = get_apps(plan.tests), plan.report
    if len(plan.apps) < 2:
        report.add_omission("App, app-group and all-apps models", "There is one app, so these models are identical.")
        return
    if not any(plan.has_enough_people(filter_by_apps(plan.enrollment, app)) for app in test_apps):
        report.add_omission("Models of one app", "No tested app has enrolment by half of the people.")
    app_groups = {name: apps for name, apps in _group_apps(plan).items() if len(apps) > 1}
    if not app_groups:
        report.add_omission("App-group models", "No two apps are in one group; --app-groups takes a file of groups.")
    method = (
        "As the paper's Table 2. Each test recording is one vote. A mix is one vote per person, over an equal fraction "
        f"of each of the apps, so it is about as long as one recording. {_COVERAGE_NOTE}"
    )
    section = report.add_section("apps", "App, app-group and all-apps models", method)
    for group in plan.groups:
        table = section.get_or_add_table(GROUP_LABELS[group], "Tested in", "heat")
        table.column_order = ("App model", "App-group model")
        for app in test_apps:
            tests = _split_by_setting(plan, app)[0]
            related_apps = next((apps for apps in app_groups.values() if app in apps), [])
            models = {"App model": [app], "App-group model": related_apps, "All-apps model": plan.apps}
            for column, apps in models.items():
                _request_cell(plan, table, (app, column), group, apps, tests)
        mixes = [(f"Mix of {name}", "App-group model", apps) for name, apps in app_groups.items()]
        for row, column, apps in [*mixes, ("Mix of all apps", "All-apps model", plan.apps)]:
            if plan.has_enough_people(filter_by_apps(plan.enrollment, *apps)):
                plan.request_accuracy(table, row, column, _create_mixed_experiment(plan, group, apps))


def _create_mixed_experiment(plan: BehavrPlan, group: str, apps: Sequence[str]) -> Experiment:
    """Specify one vote per person, over an equal fraction of their first test recording in each of `apps`."""
    tests, votes = filter_by_apps(plan.tests, *apps), []
    for person_index in get_person_indexes(tests):
        first_tests = {recording.app: recording for recording in reversed(filter_by_people(tests, person_index))}
        ranges = plan.get_ranges(DEFAULT_VARIANT, first_tests.values())
        votes.append(tuple(prefix for blocks in ranges for prefix in partition_ranges([blocks], len(ranges))[0]))
    return Experiment((plan.create_fit(select_features(group), filter_by_apps(plan.enrollment, *apps)),), tuple(votes))


def analyze_app_settings(plan: BehavrPlan) -> None:
    title = "Other settings of one app"
    apps = [app for app in get_apps(plan.tests) if _split_by_setting(plan, app)[1]]
    if not apps:
        plan.report.add_omission(title, "No test recording differs in setting from its person's enrolment in that app.")
        return
    method = "As the paper's Table 12: an app's model, tested in another level, song or location."
    section = plan.report.add_section("settings", title, method)
    for group in plan.groups:
        table = section.get_or_add_table(GROUP_LABELS[group], "App", "heat")
        for app in apps:
            for column, tests in zip(("Same setting", "Other setting"), _split_by_setting(plan, app), strict=True):
                _request_cell(plan, table, (app, column), group, [app], tests)


def analyze_zero_day(plan: BehavrPlan) -> None:
    title = "Zero-day: an app that the model never saw"
    if len(plan.apps) < 2:
        plan.report.add_omission(title, "There is one app.")
        return
    models = {f"Trained on {name}": apps for name, apps in [*_group_apps(plan).items(), ("all other apps", plan.apps)]}
    method = (
        "As the paper's Figure 5. A model of an app group's enrolment is tested in each app, which is always excluded "
        f"from its training data. An app that is in no group forms its own group. {_COVERAGE_NOTE}"
    )
    section = plan.report.add_section("zero-day", title, method)
    for group in plan.groups:
        table = section.get_or_add_table(GROUP_LABELS[group], "Tested in", "heat")
        table.column_order = list(models)
        for app in get_apps(plan.tests):
            for column, apps in models.items():
                training_apps = [other_app for other_app in apps if other_app != app]
                _request_cell(plan, table, (app, column), group, training_apps, filter_by_apps(plan.tests, app))
