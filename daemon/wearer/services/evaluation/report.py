"""Converts a `StudyReport` to data tables with people's names, and writes those, its charts and report.html."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jinja2

from wearer.common.files import write_atomic_file
from wearer.common.text import escape_formula, escape_unprintable
from wearer.services.evaluation.charts import render_chart
from wearer_models.evaluation.trials import NO_PERSON
from wearer_models.studies.report import StudyReport, Table

RESULT_COLUMNS = ("analysis", "table", "row", "column", "value", "unit", "low", "high", "people", "clips")
SCORE_COLUMNS = ("recipe", "fold", "clip", "true_user", "claimed_user", "score")
_MAX_FILE_STEM_LENGTH = 80


class DataTable(NamedTuple):
    """The content of one CSV file."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]


def insert_names(report: StudyReport, names: Sequence[str]) -> StudyReport:
    """Return `report` with `names` instead of the person indexes that label rows and columns."""
    labels = {str(index): name for index, name in [(NO_PERSON, "(nobody)"), *enumerate(names)]}

    def convert_table(table: Table) -> Table:
        if not table.has_person_labels:
            return table
        return replace(table, estimates={(labels[r], labels[c]): value for (r, c), value in table.estimates.items()})

    return replace(report, sections=[replace(s, tables=list(map(convert_table, s.tables))) for s in report.sections])


def create_data_tables(report: StudyReport, names: Sequence[str]) -> dict[str, DataTable]:
    """Return "results", with one row per estimate, and the unrounded scores of `report`."""
    results: list[Sequence[str | float | None]] = []
    for section in report.sections:
        for table in section.tables:
            for cell, estimate in table.estimates.items():
                numbers = (estimate.value, *(estimate.interval or (None, None)))
                value, low, high = (number and round(number, estimate.decimal_count + 1) for number in numbers)
                counts = estimate.person_count, estimate.clip_count
                results.append((section.name, table.title, *cell, value, estimate.unit, low, high, *counts))
    return {"results": DataTable(RESULT_COLUMNS, results)} | {
        name: DataTable(SCORE_COLUMNS, [(*r[:3], names[r.wearer], names[r.claimed_person], r.score) for r in rows])
        for name, rows in report.scores.items()
    }


def write_report(
    report: StudyReport, tables: Mapping[str, DataTable], metadata: Mapping[str, object], directory: Path
) -> None:
    """Write `tables` as CSV, each chart as SVG, and report.html, which `metadata` heads, to `directory`."""
    files, chart_uris = {f"{name}.csv": _render_csv(table) for name, table in tables.items()}, {}
    for section in report.sections:
        for index, table in enumerate(section.tables):
            if chart := render_chart(table):
                stem = "-".join(re.findall("[a-z0-9]+", f"{section.name} {table.title}".lower()))[
                    :_MAX_FILE_STEM_LENGTH
                ]
                files[f"{stem}_{index}.svg" if f"{stem}.svg" in files else f"{stem}.svg"] = chart
                # An `img` element executes no markup in its source.
                chart_uris[section.name, index] = f"data:image/svg+xml;base64,{base64.b64encode(chart).decode()}"
    files["report.html"] = _render_html(report=report, metadata=metadata, chart_uris=chart_uris)
    for file_name, content in files.items():
        with write_atomic_file(directory / file_name) as file:
            file.write(content)


def _render_csv(table: DataTable) -> bytes:
    text = io.StringIO()
    # Quoting keeps text in one cell in spreadsheets that also split at semicolons and tabs.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [escape_formula(escape_unprintable(cell)) if isinstance(cell, str) else cell for cell in row]
        for row in (table.columns, *table.rows)
    )
    # Spreadsheets need the byte order mark to detect UTF-8.
    return text.getvalue().encode("utf-8-sig")


def _render_html(**variables: object) -> bytes:
    template = jinja2.Environment(
        loader=jinja2.PackageLoader("wearer.services.evaluation", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("report.html.jinja")
    return template.render(variables).encode()
