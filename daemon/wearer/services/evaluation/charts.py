"""Renders a table of estimates as an SVG chart."""

import io
import warnings
from dataclasses import replace
from itertools import cycle
from textwrap import shorten

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from scipy.special import ndtr, ndtri

from wearer.common.text import escape_unprintable
from wearer_models.studies.estimates import Estimate
from wearer_models.studies.report import Table

type Legend = list[tuple[Artist, str]]

_DET_TICKS = (0.1, 1, 5, 10, 20, 40, 60, 80, 95)
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wearer",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    # The Okabe-Ito palette, which colour-blind readers can distinguish.
    "axes.prop_cycle": "cycler(color=['#0072B2', '#E69F00', '#009E73', '#CC79A7', '#56B4E9', '#D55E00', '#000000'])",
}


def render_chart(table: Table) -> bytes | None:
    """Return the chart of `table` as an SVG file, or None if it has none."""
    renderers = {
        "bars": _draw_bars,
        "lines": _draw_lines,
        "curves": _draw_curves,
        "reliability": _draw_curves,
        "det": _draw_det,
        "tradeoff": _draw_tradeoff,
    }
    if table.chart not in renderers:
        return None
    estimates = {cell: estimate for cell, estimate in table.estimates.items() if cell[1] not in table.uncharted_columns}
    table = replace(table, estimates=estimates)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # Missing glyphs do not matter, because the browser renders the text with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        height = 1 + len(table.rows) * (0.12 + 0.13 * len(table.columns)) if table.chart == "bars" else 3.4
        figure = Figure((6.4, height + 0.08 * len(set(table.series.values()))), layout="constrained")
        axes = figure.subplots()
        axes.set_axisbelow(True)
        legend = renderers[table.chart](axes, table)
        if len(legend) > 1 or table.chart != "bars":
            labels = [_shorten_label(label) for _, label in legend]
            figure.legend([handle for handle, _ in legend], labels, loc="outside upper center", ncols=3, frameon=False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _shorten_label(label: str) -> str:
    return shorten(escape_unprintable(label), 60, placeholder="…")


def _get_series(table: Table, column: str) -> dict[str, Estimate]:
    return {row: table.estimates[row, column] for row in table.rows if (row, column) in table.estimates}


def _get_bounds(estimates: dict[str, Estimate]) -> tuple[list[float], list[float], list[float]]:
    """Return the lower bounds, the values and the upper bounds of `estimates`."""
    lows, highs = zip(*(estimate.interval or (estimate.value,) * 2 for estimate in estimates.values()), strict=True)
    return list(lows), [estimate.value for estimate in estimates.values()], list(highs)


def _draw_bars(axes: Axes, table: Table) -> Legend:
    legend: Legend = []
    bar_height = 0.8 / len(table.columns)
    for index, column in enumerate(table.columns):
        estimates = _get_series(table, column)
        positions = [table.rows.index(row) - 0.4 + (index + 0.5) * bar_height for row in estimates]
        lows, values, highs = _get_bounds(estimates)
        legend.append((axes.barh(positions, values, bar_height)[0], column))
        axes.hlines(positions, lows, highs, "#333", linewidth=0.8)
    axes.set_yticks(range(len(table.rows)), list(map(_shorten_label, table.rows)))
    axes.set(xlabel="%", ylim=(len(table.rows) - 0.4, -0.6))
    axes.grid(axis="x", color="#ddd")
    return legend


def _plot_columns(axes: Axes, table: Table, limits: tuple[float, float]) -> Legend:
    legend: Legend = []
    for column in table.columns:
        estimates = _get_series(table, column)
        positions, (lows, values, highs) = list(map(float, estimates)), np.clip(_get_bounds(estimates), *limits)
        (line,) = axes.plot(positions, values, marker="o", markersize=4, clip_on=False)
        axes.fill_between(positions, lows, highs, color=line.get_color(), alpha=0.13, linewidth=0)
        legend.append((line, column))
    axes.set(xlabel=table.row_header, ylim=limits)
    axes.set_xticks(list(map(float, table.rows)), table.rows)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#ddd")
    return legend


def _draw_lines(axes: Axes, table: Table) -> Legend:
    axes.set(xscale="log", ylabel=f"{table.title}, %")
    return _plot_columns(axes, table, (0, 100))


def _draw_det(axes: Axes, table: Table) -> Legend:
    """Plot rates on normal deviate axes. Those outside `_DET_TICKS`, such as 0, are drawn on the border."""
    functions = (lambda rates: ndtri(np.clip(rates / 100, 1e-9, 1 - 1e-9)), lambda deviates: 100 * ndtr(deviates))
    axes.set_xscale("function", functions=functions)
    axes.set_yscale("function", functions=functions)
    axes.set_yticks(_DET_TICKS, [f"{tick:g}" for tick in _DET_TICKS])
    axes.set(ylabel="False non-match rate, %", xlim=(float(table.rows[0]), float(table.rows[-1])))
    return _plot_columns(axes, table, (_DET_TICKS[0], _DET_TICKS[-1]))


def _draw_tradeoff(axes: Axes, table: Table) -> Legend:
    legend: Legend = []
    xs, ys = (_get_series(table, column) for column in table.columns)
    for name, marker in zip(dict.fromkeys(table.series.values()), cycle("os^Dv")):
        rows = sorted((row for row in table.series if table.series[row] == name), key=lambda row: xs[row].value)
        positions, (lows, values, highs) = [xs[row].value for row in rows], _get_bounds({row: ys[row] for row in rows})
        (line,) = axes.plot(positions, values, marker=marker, markersize=4, clip_on=False)
        axes.vlines(positions, lows, highs, line.get_color(), alpha=0.3)
        legend.append((line, name))
    for row, style in zip((row for row in table.rows if row not in table.series), cycle(["--", "-.", ":"])):
        draw_line, estimate = (axes.axvline, xs[row]) if row in xs else (axes.axhline, ys[row])
        legend.append((draw_line(estimate.value, color="#666", linestyle=style, linewidth=0.9), row))
    unit = next(iter(xs.values())).unit
    axes.set(xscale="log", xlabel=f"{table.columns[0]}, {unit}", ylabel="Identified, %", ylim=(0, 100))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#ddd")
    return legend


def _draw_curves(axes: Axes, table: Table) -> Legend:
    legend: Legend = []
    for x_column, y_column in zip(table.columns[::2], table.columns[1::2], strict=True):
        (name, _, x_label), y_label = x_column.rpartition(": "), y_column.rpartition(": ")[2]
        points = np.array([_get_bounds(_get_series(table, column))[1] for column in (x_column, y_column)])
        legend.append((axes.plot(*points, marker="o", markersize=4, clip_on=False)[0], name))
        axes.set(xlabel=f"{x_label.capitalize()}, %", ylabel=f"{y_label.capitalize()}, %")
    if table.chart == "reliability":
        axes.plot([0, 100], [0, 100], color="#888", linestyle="dashed", linewidth=0.8)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    axes.grid(color="#ddd")
    return legend
