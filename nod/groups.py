"""The ids that stand for several people: Slack's user groups (S…) and rotas (rota:NAME)."""

ROTA = "rota:"


def is_group(id: str) -> bool:
    return id.startswith(("S", ROTA))


def rota_name(id: str) -> str:
    """Returns nothing for an id that is not a rota's."""
    return id.removeprefix(ROTA) if id.startswith(ROTA) else ""
