"""Draws the JSON reports of `reprise bench` or of `reprise bench long-context`.

    plot.py OUT.svg [LABEL=]REPORT.json...

Reports are merged, and a later figure replaces an earlier one. In the plot of speed each label has
a row; by default it is the first target's model. It needs matplotlib (`pip install matplotlib`).
"""

import argparse
import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.ticker import LogLocator

Report = dict[str, Any]

# The background is transparent, so these must stand out on both white and near black.
INK = "#7d8590"
COLOURS = ["#2f81f7", "#d9822b", "#2da44e", "#a371f7", "#db61a2"]
MARKERS = "osD^v"
STYLE: Any = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "reprise",
} | dict.fromkeys(
    ["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK
)

SPEED_PANELS = [
    ("cold", 1024, "Cold prefill, 1k\ntokens/s"),
    ("cold", 8192, "Cold prefill, 8k\ntokens/s"),
    ("decode", 128, "Decode at 128\ntokens/s"),
    ("decode", 8192, "Decode at 8k\ntokens/s"),
    ("cached", 8192, "20 new on cached 8k\nms, less is better"),
]
LOAD_PANELS = [
    ("cold_seconds", "First token, cold"),
    ("cached_seconds", "First token, cached"),
    ("load_seconds", "{requests} requests at once, from cold"),
]


def read(argument: str) -> tuple[str, Report]:
    label, _, path = argument.rpartition("=")
    report = json.loads(Path(path).read_text())
    if report.get("format") != 1:
        raise SystemExit(f"{path} is not a report of `reprise bench --json` in format 1")
    return label or Path(report["targets"][0]["model"]).name.removesuffix("-Instruct"), report


def target_names(reports: list[Report]) -> list[str]:
    return list(dict.fromkeys(target["name"] for r in reports for target in r["targets"]))


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{number(seconds)} s"


def finish(figure: Any, names: list[str], reports: list[Report]) -> None:
    handles = [
        plt.Line2D([], [], color=colour, marker=marker, linestyle="", markersize=8)
        for colour, marker in zip(COLOURS[: len(names)], MARKERS, strict=False)
    ]
    figure.legend(handles, names, loc="outside upper center", ncols=len(names))
    machines = (r["cpu"] + (f", threads: {r['threads']}" if r["threads"] else "") for r in reports)
    figure.supxlabel("; ".join(dict.fromkeys(machines)), fontsize=9)


def speed_figures(reports: list[Report], test: str, depth: int) -> dict[str, float]:
    """By target. A depth of 8,000 counts as one of 8,192."""
    return {
        target["name"]: target["best"]
        for report in reports
        for row in report["results"]
        if row["test"] == test and abs(row["depth"] - depth) <= 0.05 * depth
        for target in row["targets"]
        if target["best"] is not None
    }


def draw_bars(axes: Any, names: list[str], values: dict[str, float]) -> None:
    for index, name in enumerate(names):
        value = values.get(name)
        bars = axes.barh(index, value or 0, height=0.75, color=COLOURS[index])
        axes.bar_label(bars, [number(value) if value else "not run"], padding=3, fontsize=9)
    axes.set(xticks=[], yticks=[], xlim=(0, 1.45 * max(values.values(), default=1)))
    axes.invert_yaxis()
    axes.spines.bottom.set_visible(False)


def draw_speed(labelled: list[tuple[str, Report]], names: list[str]) -> Any:
    labels = list(dict.fromkeys(label for label, _ in labelled))
    size = (9.5, 1.1 + len(labels) * (0.15 + 0.22 * len(names)))
    figure, rows = plt.subplots(
        len(labels), len(SPEED_PANELS), figsize=size, squeeze=False, layout="constrained"
    )
    for label, row in zip(labels, rows, strict=True):
        reports = [report for other, report in labelled if other == label]
        row[0].set_ylabel(label, rotation=0, ha="right", va="center")
        for axes, (test, depth, title) in zip(row, SPEED_PANELS, strict=True):
            draw_bars(axes, names, speed_figures(reports, test, depth))
            if label == labels[0]:
                axes.set_title(title, loc="left")
    return figure


def load_figures(reports: list[Report], name: str, key: str) -> list[tuple[int, float]]:
    """By rising size of the context."""
    points = {
        row["context_tokens"]: target[key]
        for report in reports
        for row in report["results"]
        for target in row["targets"]
        if target["name"] == name and target[key] is not None
    }
    return sorted(points.items())


def draw_load(reports: list[Report], names: list[str]) -> Any:
    sizes = sorted({row["context_tokens"] for report in reports for row in report["results"]})
    figure, row = plt.subplots(1, len(LOAD_PANELS), figsize=(9.5, 3.4), layout="constrained")
    for axes, (key, title) in zip(row, LOAD_PANELS, strict=True):
        axes.set(xscale="log", yscale="log", xlabel="Tokens of context")
        axes.set_title(title.format(requests=max(report["requests"] for report in reports)))
        for name, colour, marker in zip(names, COLOURS, MARKERS, strict=False):
            if points := load_figures(reports, name, key):
                axes.plot(*zip(*points, strict=True), color=colour, marker=marker, markersize=5)
                style = {"textcoords": "offset points", "color": colour, "fontsize": 9}
                axes.annotate(duration(points[-1][1]), points[-1], (6, -3), **style)
        axes.set_xlim(sizes[0] / 1.3, sizes[-1] * 3)
        axes.set_xticks(sizes, [f"{size / 1000:.3g}k" for size in sizes])
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
        axes.minorticks_off()
        axes.grid(axis="y", color=INK, alpha=0.2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("out", type=Path, help="an .svg or a .png")
    parser.add_argument("reports", nargs="+", metavar="[LABEL=]REPORT")
    arguments = parser.parse_args()
    labelled = [read(argument) for argument in arguments.reports]
    reports = [report for _, report in labelled]
    names, kinds = target_names(reports), {report["benchmark"] for report in reports}
    if len(kinds) > 1 or len(names) > len(COLOURS):
        parser.error(f"give reports of one benchmark, with at most {len(COLOURS)} targets")
    plt.rcParams.update(STYLE)
    figure = draw_speed(labelled, names) if kinds == {"speed"} else draw_load(reports, names)
    finish(figure, names, reports)
    figure.savefig(arguments.out, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
