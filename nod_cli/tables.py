"""Plain tables for a terminal. They are never cut to its width, so that no figure is lost."""

from collections.abc import Sequence
from itertools import zip_longest

from nod.terminal import printable


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is set to the left, and the others to the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    for row in cells:
        padded = (cell.rjust(widths[n]) if n else cell.ljust(widths[n]) for n, cell in enumerate(row))
        print("  ".join(padded).rstrip())
