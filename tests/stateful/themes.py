"""A seed has a theme, which makes some features likely to meet. All else can still happen in it."""

from dataclasses import dataclass

from tests.stateful.slack import ANA, BEN, DAN, EVE, GUEST, MAL


@dataclass(frozen=True)
class Theme:
    tools: tuple = ()  # The model's favourites. With none, the dice choose.
    more: str = ""  # The names of the actions, and of the model's habits, that are frequent.
    speakers: tuple = (DAN, DAN, DAN, DAN, DAN, MAL, MAL, ANA, BEN, BEN, EVE, GUEST)
    failures: int = 5  # How many runs of a tool fail for each 40 that succeed.
    reaches: tuple = ()  # What the oracle must see in a long run, so that the theme cannot go idle unnoticed.
    length: int = 150  # How many actions a game has.
    games: int = 25  # And how many games a long run has.

    def weight(self, function, usual, dice, always=False):
        if function.__name__ in self.more.split():
            return usual * 4
        return usual * (1 if always else dice.choice([0, 0, 1] if self.more else [0, 1, 1, 3]))


THEMES = {
    "anything": Theme(reaches=("permit rule", "permit votes", "outcome expired", "stopped", "held")),
    "alerts": Theme(
        ("flush", "scale", "deploy"),
        "alert flap retry_an_alert investigate acknowledge_an_incident",
        (MAL, DAN, BEN),
        reaches=("start for trigger", "resolved", "investigated", "paged", "owned"),
    ),
    "grants": Theme(
        ("restart", "scale"),
        "delegate delegate_under_a_grant come_between revoke change_the_rules",
        (DAN,),
        reaches=("permit grant", "permit grant in a subagent", "revoked", "lapsed"),
    ),
    "plans": Theme(
        ("restart", "scale", "flush", "failover"),
        "plan undo see_a_plan_through approve deny deny_a_plan_under_a_grant change_access",
        (DAN,),
        failures=12,
        reaches=("permit plan", "checked", "start of an undo", "requested"),
    ),
    "holds": Theme(
        ("release", "release", "flush", "restart", "status"),
        "checked_plan see_a_plan_through decide_a_hold go_away switch_monitoring release_by_hand "
        "overtake_a_plan undo undo_after_a_change",
        (DAN,),
        failures=2,
        reaches=(
            *(f"hold ended by {choice}" for choice in ("keep", "undo", "retry")),
            *("verified", "undo_changed", "undo_lapsed", "undo on an error", "card for a late step"),
        ),
    ),
    "lone calls": Theme(
        ("release",),
        "edit type_a_release client_calls alert delegate script switch_the_inventory release_by_hand undo",
        (DAN, DAN, BEN),
        failures=2,
        reaches=tuple(
            f"lone call {how}"
            for how in ("of a model", "of a person", "of a script", "of a subagent", "of a client", "edited")
        ),
        games=32,
    ),
    "schedules": Theme(
        ("flush", "purge"),
        "schedule tick follow_up change_access share_a_channel",
        (MAL, BEN, BEN, ANA),
        reaches=("run of a schedule", "start for trigger"),
    ),
    "races": Theme(
        ("flush", "restart"),
        "come_between ask_for_the_same crash take_over release_a_lock",
        reaches=("takeover", "outcome unknown", "queued", "released"),
    ),
    "clients": Theme(
        ("failover", "drop", "purge", "restart"),
        "client_calls client_goes_on alert edit break_glass",
        reaches=("start for client", "claimed", "withdrawn", "edited", "permit break_glass"),
    ),
    "scripts": Theme(
        ("migrate", "deploy"),
        "script question choose edit quote change_the_systems change_the_tools",
        reaches=("paused", "chose", "previewed", "escalated"),
    ),
    "runbooks": Theme(
        ("mend", "patch", "rotate"),
        "call_a_runbook page_a_runbook race_for_a_limit spoil_a_record undo_a_runbook edit_the_runbooks "
        "back_up_or_restore alert",
        (DAN,),
        failures=2,
        reaches=(
            *(f"runbook of {who}" for who in ("a person", "a model", "an alert")),
            *("start on trust", "record spoilt before a start", "restore", "lost race for a limit"),
            *("value from a step", "missing value", "unasked change shown"),
        ),
    ),
}
# Each of these has a million seeds and actions of its own, which would crowd out what the others are about.
APART = {
    "access": Theme(
        ("drop", "failover", "flush", "restart", "deploy"),
        "plan delegate delegate_under_a_grant undo",
        (DAN, DAN, EVE, BEN),
        failures=2,
        reaches=(
            *("barred in a thread", "barred in a subagent", "start after a long wait"),
            *("told of a wait for Slack", "consulted", "requested", "run of a schedule"),
        ),
        length=12,
        games=10,
    ),
    "silences": Theme(
        ("flush", "scale"),
        "alert flap approve deny stop come_between",
        (DAN, BEN),
        failures=12,
        reaches=tuple(f"silence {outcome}" for outcome in ("ok", "failed", "denied", "withdrawn", "expired")),
        length=80,
        games=15,
    ),
}
MILLION = 1_000_000


def theme_of(seed):
    if seed >= MILLION:
        return list(APART.values())[seed // MILLION - 1]
    return list(THEMES.values())[seed % len(THEMES)]


def seeds_of(theme, count):
    if theme in APART:
        return range(first := (list(APART).index(theme) + 1) * MILLION, first + count)
    return range(list(THEMES).index(theme) + 2 * len(THEMES), (count + 2) * len(THEMES), len(THEMES))
