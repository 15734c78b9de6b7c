"""JSON can carry lone surrogates; UTF-8, and so the journal and the next request, cannot."""

from typing import Any


def clean(value: Any) -> Any:
    if isinstance(value, str):
        if value.isascii():
            return value
        # Going through UTF-16 also rejoins a pair that arrived in two fragments.
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item) for item in value]
    return value
