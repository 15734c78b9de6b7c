"""JSON values as TOML, for the files and rules that Nod drafts."""

import json
import re


def as_toml(value: object) -> str:
    """TOML has no null, so a table leaves one out."""
    if isinstance(value, dict):
        pairs = [f"{as_key(key)} = {as_toml(item)}" for key, item in value.items() if item is not None]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_toml, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def as_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else as_toml(name)
