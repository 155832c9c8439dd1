"""Prints results as a Markdown table."""

import platform
import re
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil

FAILED = "failed: "

Rows = list[list[str]]
"""The first row is the header."""


def hardware() -> str:
    processor = platform.machine()
    with suppress(OSError):
        if model := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = model[1]
    return (
        f"Hardware: {processor}, {psutil.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB; "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def markdown(rows: Rows) -> str:
    """A short row is padded. A failure's reason overflows its cell, so as not to widen the column."""
    rows = [row + [""] * (len(rows[0]) - len(row)) for row in rows]
    widths = [max(len(cell) for cell in column if not cell.startswith(FAILED)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def failed(error: Exception) -> str:
    cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
    return FAILED + textwrap.shorten(f"{type(cause).__name__}: {cause}".replace("|", "/"), 200)


def percentile(values: list[float], percent: int) -> float:
    return sorted(values)[len(values) * percent // 100]


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
