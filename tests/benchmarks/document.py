"""Redrawing the marked places of docs/performance.md, and its chart."""

import re

from tests.benchmarks.chart import chart
from tests.benchmarks.places import ROOT
from tests.benchmarks.tables import tables

PAGE = ROOT / "docs/performance.md"


def write(results):
    """A part with no result keeps what the page says."""
    places = {name: tables(result) for name, result in results.items()}
    places["hardware"] = "\n".join(sorted({result["hardware"] for result in results.values()}))
    page = PAGE.read_text()
    for name, content in places.items():
        found = re.search(f"<!-- {name} -->\n(.*?)<!-- /{name} -->", page, re.S)
        assert found, f"{PAGE.name} has no marker for {name}"
        page = f"{page[: found.start(1)]}\n{content}\n\n{page[found.end(1) :]}"
    PAGE.write_text(page)
    if "compare" in results:
        PAGE.with_suffix(".svg").write_text(chart(results["compare"]["rows"]))
