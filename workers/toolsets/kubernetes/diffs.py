"""Short diffs of two objects: one line for each field that differs, with no secret in it."""

from collections.abc import Iterator
from typing import Any

from nod.data import Json, spelled
from workers.toolsets.kubernetes.redaction import redacted

LONGEST_VALUE = 200


def differences(before: Json, after: Json) -> list[str]:
    """Compares the real values, and shows the redacted ones, so a changed secret is reported too."""
    old, new = (dict(fields(each, redacted(each), "")) for each in (before, after))
    lines = []
    for path in old | new:
        (was, was_shown), (now, now_shown) = (each.get(path, (None, "(none)")) for each in (old, new))
        if was != now:
            change = f"{was_shown} → {now_shown}" if was_shown != now_shown else "a hidden part differs"
            lines.append(f"{path}: {change}")
    return lines


def fields(real: Any, shown: Any, path: str) -> Iterator[tuple[str, tuple[Any, str]]]:
    if isinstance(real, dict) and real:
        for key in shown:
            if not (key == "name" and path.endswith("]") and len(real) > 1):
                yield from fields(real[key], shown[key], f"{path}.{key}" if path else key)
    elif isinstance(real, list) and real and all(isinstance(each, dict) for each in real):
        names = [each.get("name") for each in shown]
        by_name = None not in names and len(set(names)) == len(names)
        for index, (each, copy) in enumerate(zip(real, shown, strict=True)):
            yield from fields(each, copy, f"{path}[{names[index] if by_name else index}]")
    elif real is not None:
        text = " ".join(spelled(shown).split()) or '""'
        yield path, (real, text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…")


def template_differences(before: Json, after: Json) -> list[str]:
    """The containers come first, since they matter most."""
    old, new = ({**each["spec"], **(each.get("metadata") or {})} for each in (before, after))
    return sorted(differences(old, new), key=lambda line: not line.startswith("containers"))


def shortened(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most} more"]
