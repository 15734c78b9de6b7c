"""The operator's tools. Each returns the values that reached it, so that the oracle can judge those."""

from pydantic import BaseModel


class Target(BaseModel):
    env: str = "prod"


def status(service: str, note: str = "") -> dict:
    return locals()


def ping(service: str, note: str = "") -> dict:
    return locals()


def flush(service: str, note: str = "") -> dict:
    return locals()


def restart(service: str, note: str = "") -> dict:
    return locals()


def scale(service: str, replicas: float = 3, note: str = "") -> dict:
    return locals()


def failover(service: str, note: str = "") -> dict:
    return locals()


def drop(service: str, note: str = "") -> dict:
    return locals()


def purge(service: str, limit: int | None = None, note: str = "") -> dict:
    return locals()


def deploy(service: str, target: Target, note: str = "") -> dict:
    return {"service": service, "target": target.model_dump(), "note": note}


def migrate(service: str, note: str = "") -> dict:
    return locals()


def _dry_run(service: str, note: str = "") -> str:
    return "The test says what a preview shows."


migrate.preview = _dry_run


def release(service: str, version: str = "v2", note: str = "") -> dict:
    return locals()


def _way_back(service: str, version: str = "v2", note: str = "") -> None:
    """The test says what the undo is."""


def _is_healthy(service: str, version: str = "v2", note: str = "") -> dict:
    check = {"tool": "health", "arguments": {"service": service}, "until": "result.errors == 0"}
    return check | {"within": "20s"} | {"v3": {"for": "10s"}, "bad5": {"on_error": "undo"}}.get(version, {})


release.undo, release.check = _way_back, _is_healthy


def health(service: str, note: str = "") -> dict:
    return locals()


def rotate(service: str, note: str = "") -> dict:
    return locals()


def snapshot(service: str, note: str = "") -> dict:
    return locals()


def repair(service: str, id: str, note: str = "") -> dict:
    return locals()


def revert(service: str, id: str, note: str = "") -> dict:
    return locals()
