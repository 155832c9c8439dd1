"""The geometry of the usage charts, in percentages, so that a chart fills any width while its text keeps its size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

_GRID_LINES = 4
_DATE_LABELS = 4  # what fits on a phone
_COLUMN_FILL = 0.72
_MIN_HEIGHT = 1.0  # so that a small day differs from an empty one


@dataclass(frozen=True, slots=True)
class Column:
    day: date
    value: float
    x: float
    width: float
    height: float


@dataclass(frozen=True, slots=True)
class DayChart:
    columns: list[Column]
    levels: list[tuple[float, float]]
    """Each grid line's value, and its distance from the top."""
    dates: list[tuple[date, float]]
    """Each labelled day, and its distance from the left."""


def day_chart(values: Mapping[date, float], first: date, last: date) -> DayChart:
    days = (last - first).days + 1
    slot = 100 / days
    step = _round_step(max(values.values(), default=0) / _GRID_LINES)
    lines = max(1, math.ceil(max(values.values(), default=0) / step))

    def centre(day: date) -> float:
        return ((day - first).days + 0.5) * slot

    def column(day: date, value: float) -> Column:
        width = slot * _COLUMN_FILL
        return Column(day, value, centre(day) - width / 2, width, max(_MIN_HEIGHT, 100 * value / (step * lines)))

    labelled = [last - timedelta(back) for back in range(0, days, math.ceil(days / _DATE_LABELS))]
    return DayChart(
        columns=[column(day, value) for day, value in sorted(values.items()) if value],
        levels=[(line * step, 100 - 100 * line / lines) for line in range(lines + 1)],
        dates=[(day, centre(day)) for day in labelled],
    )


def _round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on, at any scale, that is not under `least`."""
    if least <= 0:
        return 1
    scale = 10.0 ** math.floor(math.log10(least))
    return next((scale * factor for factor in (1, 2, 5) if scale * factor >= least), scale * 10)
