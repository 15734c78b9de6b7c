"""Series as a PNG that can be read on a phone. Imported on first use, since matplotlib is slow to load."""

import io
import math
import textwrap
import threading
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import matplotlib
from matplotlib import dates, font_manager, ticker
from matplotlib.figure import Figure

from nod.masking import mask
from nod.terminal import printable
from workers.toolsets.series import Series, Window

# A phone shows the whole width in about 360 points, so 10-point type here is about 12 there.
WIDTH, PLOT_HEIGHT, LINE_HEIGHT, DPI = 4.2, 2.7, 0.175, 260  # inches
TITLE_COLUMNS, COLUMNS = 34, 46
# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
# The first comes with matplotlib. The others have the Chinese, Japanese and Korean characters that it lacks.
FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Arial Unicode MS")
STYLE: Any = {
    "font.family": [name for name in FONTS if name in font_manager.get_font_names()],
    "font.size": 10,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "text.parse_math": False,  # a label may hold $
    "axes.spines.top": False,
    "axes.spines.right": False,
}
DRAWING = threading.Lock()  # matplotlib's settings and fonts are shared by all threads


def draw(series: Sequence[Series], window: Window, title: str, unit: str, notes: Sequence[str]) -> bytes:
    heading = wrapped(title, TITLE_COLUMNS, 3)
    names = [wrapped(name, COLUMNS - 6, 2) for name in legend_names(series)]
    start, end = (datetime.fromtimestamp(at, window.zone) for at in (window.start, window.end))
    until = f"{end:%H:%M}" if start.date() == end.date() else f"{end:%d %b %H:%M}"
    period = wrapped(f"{start:%d %b %Y %H:%M} to {until}, {window.zone}", COLUMNS, 2)
    footer = "\n".join([period, *notes])
    lines = sum(text.count("\n") + 1 for text in (heading, footer, *names)) + len(names) / 4
    with DRAWING, matplotlib.rc_context(STYLE):
        figure = Figure((WIDTH, PLOT_HEIGHT + lines * LINE_HEIGHT), DPI, layout="constrained")
        axes: Any = figure.subplots()
        times: Any = [
            datetime.fromtimestamp(at, window.zone) for at in range(window.start, window.end + 1, window.step)
        ]
        drawn = []
        for each, colour in zip(series, COLOURS, strict=False):
            values = with_gaps(each, window)
            drawn += axes.plot(times, values, color=colour, lw=1.5, marker=".", markevery=isolated(values))
        axes.set_xlim(start, end)
        set_axes(axes, window, wrapped(unit, 28, 1))
        axes.set_xlabel(footer, fontsize=9, color="#444444")
        figure.suptitle(heading, x=0.025, ha="left", fontsize=11, fontweight="bold")
        figure.legend(
            drawn,
            names,
            loc="outside lower left",
            frameon=False,
            fontsize=9.5,
            labelspacing=0.3,
            handlelength=1,
        )
        png = io.BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def set_axes(axes: Any, window: Window, unit: str) -> None:
    calendar: Any = dates  # it has no type hints
    locator = calendar.AutoDateLocator(window.zone, minticks=2, maxticks=6)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    starts = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        calendar.ConciseDateFormatter(locator, window.zone, formats, zero_formats=starts, show_offset=False)
    )
    axes.update_datalim([(axes.get_xlim()[0], 0)])  # from zero, so that noise does not look like an event
    axes.autoscale_view(scalex=False)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    if unit.lower() == "ratio":
        axes.yaxis.set_major_formatter(lambda y, _: f"{y * 100:g}%")
    else:
        prefixed = ticker.EngFormatter(sep="")
        axes.yaxis.set_major_formatter(lambda y, _: prefixed(y) if 1000 <= abs(y) < 1e21 else f"{y:g}")
        axes.set_ylabel(unit)
    axes.grid(color="#E4E4E4")


def with_gaps(series: Series, window: Window) -> list[float]:
    """A line breaks at NaN."""
    known = {window.index(at): value for at, value in series.finite}
    return [known.get(index, math.nan) for index in range(window.steps + 1)]


def isolated(values: list[float]) -> list[bool]:
    """A point between two gaps makes no line, so it needs a dot."""
    gap = [True, *map(math.isnan, values), True]
    return [gap[index] and gap[index + 2] for index in range(len(values))]


def legend_names(series: Sequence[Series]) -> list[str]:
    """Only the labels that tell the series apart."""
    shared = set.intersection(*(set(each.labels.items()) for each in series)) if len(series) > 1 else set()
    return [
        ", ".join(
            value if name == "__name__" else f"{name}={shortened(value)}"
            for name, value in each.labels.items()
            if (name, value) not in shared
        )
        or "value"
        for each in series
    ]


def shortened(value: str) -> str:
    """In the middle, since the names of pods and hosts often differ only at the end."""
    value = mask(value)
    return value if len(value) <= 30 else f"{value[:14]}…{value[-15:]}"


def wrapped(text: str, columns: int, most: int) -> str:
    plain = printable(" ".join(mask(text).split()))
    lines = textwrap.wrap(plain[: columns * (most + 1)], columns, break_on_hyphens=False)
    return "\n".join(lines[:most]) + "…" * (len(lines) > most)
