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
