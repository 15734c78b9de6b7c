"""The people and channels, and the part of Slack's Web API that says who they are."""

from types import SimpleNamespace

TEAM, BOT = "T0TEAM001", "U0NOD0001"
ANA, BEN, CY = APPROVERS = ("U0ANA0001", "U0BEN0001", "U0CY00001")
DAN, EVE, MAL, GUEST = "U0DAN0001", "U0EVE0001", "U0MAL0001", "U0GUEST01"
MEMBERS = (*APPROVERS, DAN, EVE, MAL)  # Eve may break the glass, and the rules deny Mal some tools.
ONCALL = "S0ONCALL1"
OPS, LAB = CHANNELS = ("C0OPS0001", "C0LAB0001")


class Slack:
    Rejected = Retryable = Exception  # The product sets its own.
    client = SimpleNamespace(timeout=1)

    def __init__(self):
        self.groups_readable, self.away = True, False
        self.on_call, self.deactivated = {ANA, EVE}, set()
        self.shared = set()  # The channels that another organisation can read.

    def call(self, method, **given):
        if self.away:
            raise self.Retryable("service_unavailable")
        match method:
            case "users.info":
                user = given["user"]
                flags = {"is_restricted": user == GUEST, "deleted": user in self.deactivated}
                return {"user": {"id": user, "team_id": TEAM} | flags}
            case "usergroups.users.list":
                if not self.groups_readable:
                    raise self.Rejected("missing_scope")
                return {"users": sorted(self.on_call)}
            case "conversations.info":
                channel = given["channel"]
                return {"channel": {"id": channel, "is_ext_shared": channel in self.shared}}
        raise AssertionError(f"{method} is not played")

    def pages(self, method, _field, **_):
        if method == "conversations.members":
            return MEMBERS
        assert method == "conversations.replies", f"{method} is not played"
        return []
