"""The comparison at N = 100, as three panels of bars."""

from tests.benchmarks.figures import amount

PANELS = [
    ("step", "One step", "ms"),
    ("approval", "Approval to the tool's start", "ms"),
    ("stored", "Stored", "kB"),
]
LABELS, PANEL, BAR, ROW, TOP = 140, 230, 145, 28, 66


def chart(rows):
    rows = [row for row in rows if row["calls"] == 100]
    width, height = LABELS + PANEL * len(PANELS), TOP + ROW * len(rows) + 10
    shapes = [
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">100 allowed calls, then one approval. Shorter is better.</text>',
    ]
    for line, row in enumerate(rows):
        shapes.append(f'<text x="12" y="{TOP + line * ROW + 14}">{row["name"]}</text>')
    for column, (key, title, unit) in enumerate(PANELS):
        x, most = LABELS + column * PANEL, max(row[key] for row in rows)
        shapes.append(f'<text x="{x}" y="{TOP - 12}" fill="#57606a">{title}</text>')
        for line, row in enumerate(rows):
            y, length = TOP + line * ROW, max(row[key] / most * BAR, 1)
            colour = "#1f6feb" if row["name"].startswith("Nod") else "#afb8c1"
            shapes.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="19" fill="{colour}"/>')
            shapes.append(f'<text x="{x + length + 6:.1f}" y="{y + 14}">{amount(row[key], unit)}</text>')
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])
