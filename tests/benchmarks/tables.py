"""Results as Markdown tables, which also read well in a terminal."""

from tests.benchmarks.figures import amount


def table(head, rows):
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def contenders(rows):
    def cells(row):
        start = [f"{row['calls']:,}", f"{row['name']} {row.get('version', '')}".strip()]
        if "cut_off_at" in row:
            return [*start, f"{amount(row['step'], 'ms')}, cut off at step {row['cut_off_at']}", "", ""]
        return [*start, amount(row["step"], "ms"), amount(row["approval"], "ms"), amount(row["stored"], "kB")]

    head = ["N", "", "One step", "Approval to start", "Stored"]
    return table(head, [cells(row) for row in sorted(rows, key=lambda row: row["calls"])])


def tables(result, with_targets=False):
    """The manual gives only the figures. The terminal also shows their targets, to point out a regression."""
    columns = {"name": "", "shown": "Measured"}
    if with_targets:
        columns |= {"target": "Target", "verdict": ""}
    rows = [[each[key] for key in columns] for each in result["figures"]]
    parts = [contenders(result["rows"])] if "rows" in result else []
    if "table" in result:
        parts.append(table(result["table"][0], result["table"][1:]))
    parts.append(table(list(columns.values()), rows))
    if result["quick"]:
        parts.append("Measured with `--quick`, at a reduced size.")
    return "\n\n".join(parts)
