"""The result of a study: sections that contain tables of estimates, and the reason for each omitted analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from wearer_models.studies.estimates import Estimate

type ChartKind = Literal["none", "heat", "bars", "lines", "curves", "reliability", "det", "tradeoff"]
"""`lines` parses the row labels as x values. `curves` plots consecutive pairs of columns as x and y, and `reliability`
adds the diagonal to that. `det` is `lines` on normal deviate axes. `tradeoff` plots the second column against the
first; a row with only one of them is a reference line."""


class ScoreRow(NamedTuple):
    """The score of one enrolled person for one clip."""

    recipe_label: str
    fold_number: int
    clip_index: int
    wearer: int
    claimed_person: int
    score: float


@dataclass
class Table:
    """Estimates by `(row, column)`. The title and these labels are the keys of results.csv."""

    title: str
    row_header: str
    chart: ChartKind = "none"
    has_person_labels: bool = False
    """Whether the rows and columns are person indexes, which the report writer replaces with names."""
    estimates: dict[tuple[str, str], Estimate] = field(default_factory=dict)
    column_order: Sequence[str] = ()
    """The leading columns. The others follow in insertion order."""
    uncharted_columns: set[str] = field(default_factory=set)
    """Columns of a different quantity, which the chart omits."""
    series: dict[str, str] = field(default_factory=dict)
    """For the chart `tradeoff`, the label of the line that each row belongs to."""

    def set_estimate(self, row: str, column: str, estimate: Estimate | None) -> None:
        """Store `estimate` in the cell `(row, column)`, unless it is None."""
        if estimate is not None:
            self.estimates[row, column] = estimate

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.estimates))

    @property
    def columns(self) -> list[str]:
        nonempty = dict.fromkeys(column for _, column in self.estimates)
        return [column for column in dict.fromkeys([*self.column_order, *nonempty]) if column in nonempty]


@dataclass
class Section:
    name: str
    """The value of the column `analysis` in results.csv."""
    title: str
    method: str
    tables: list[Table] = field(default_factory=list)

    def get_or_add_table(self, title: str, row_header: str, chart: ChartKind = "none") -> Table:
        if title not in (table.title for table in self.tables):
            self.tables.append(Table(title, row_header, chart))
        return next(table for table in self.tables if table.title == title)


@dataclass
class StudyReport:
    title: str
    summary: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    omissions: list[tuple[str, str]] = field(default_factory=list)
    """An `(analysis, reason)` pair for each analysis that the recordings cannot support."""
    advice: list[str] = field(default_factory=list)
    scores: dict[str, list[ScoreRow]] = field(default_factory=dict)
    """By the name of their table."""

    def add_section(self, name: str, title: str, method: str) -> Section:
        self.sections.append(Section(name, title, method))
        return self.sections[-1]

    def add_omission(self, analysis: str, reason: str) -> None:
        self.omissions.append((analysis, reason))

    def remove_empty_sections(self) -> Self:
        """Remove the tables without estimates, and replace each section without tables by an omission."""
        for section in self.sections:
            section.tables = [table for table in section.tables if table.estimates]
            if not section.tables:
                self.add_omission(section.title, "Fewer than two people have usable training blocks and test blocks.")
        self.sections = [section for section in self.sections if section.tables]
        return self
