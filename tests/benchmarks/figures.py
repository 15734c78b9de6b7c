"""A measured figure, with its target if it has one."""

import operator

COMPARISONS = {"at most": operator.le, "under": operator.lt, "at least": operator.ge}


def amount(value, unit=""):
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit == "%" else f"{number} {unit}".strip()


def figure(name, value, unit="", comparison=None, limit=None):
    shown = {"name": name, "value": value, "shown": amount(value, unit), "target": "", "verdict": ""}
    if comparison:
        shown["target"] = f"{comparison} {amount(limit, unit)}"
        shown["verdict"] = "met" if COMPARISONS[comparison](value, limit) else "missed"
    return shown
