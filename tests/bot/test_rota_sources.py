"""Who is on call at a moment, in feeds as calendars and paging services write them."""

from datetime import datetime

import pytest

from bot.rotas.ical import shifts_at
from bot.rotas.rota import Rota
from bot.rotas.source import Unreadable
from nod.config.rotas import RotaConfig
from nod.config.schema import Config
from nod.conversation.origin import SLACK, Origin
from tests.harness.rotas import always, calendar

PEOPLE = {"Ada L": "U0ADA", "ada": "U0ADA", "Ben": "U0BEN", "Dan O'Neil": "U0DAN"}
EMAILS = {"ada@example.com": "U0ADA", "ben@example.com": "U0BEN"}
DAY = "DTSTART:20260302T000000Z|DTEND:20260303T000000Z"
BERLIN = "DTSTART;TZID=Europe/Berlin:20260302T090000|DTEND;TZID=Europe/Berlin:20260302T170000"
WEEKLY = f"UID:w|{BERLIN}|RRULE:FREQ=WEEKLY|EXDATE;TZID=Europe/Berlin:20260316T090000|SUMMARY:Ada L"
SWAP = f"UID:w|RECURRENCE-ID;TZID=Europe/Berlin:20260309T090000|{BERLIN.replace('0302', '0309')}|SUMMARY:Ben"
ALL_DAY = "DTSTART;VALUE=DATE:20260302|DTEND;VALUE=DATE:20260303|SUMMARY:Ben"


def on_call(feed, at="03-02T12:00", timezone=None):
    rota = Rota("primary", RotaConfig(ical_env="FEED", people=PEOPLE), EMAILS.get)
    shifts = shifts_at(feed, datetime.fromisoformat(f"2026-{at}Z"), timezone)
    return sorted(rota.user_of(shift) or "?" for shift in shifts)


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("03-02T07:59", []),
        ("03-02T08:00", ["U0ADA"]),
        ("03-02T16:00", []),  # a shift does not include its end
        ("03-09T12:00", ["U0BEN"]),
        ("03-16T12:00", []),
        ("03-30T07:00", ["U0ADA"]),  # summer time has begun
        ("03-30T15:30", []),
    ],
)
def test_recurrences_overrides_and_summer_time(at, expected):
    assert on_call(calendar(WEEKLY, SWAP), at) == expected


@pytest.mark.parametrize("head", ["", "X-WR-TIMEZONE:Europe/Berlin", "X-WR-TIMEZONE:America/New_York"])
def test_a_shift_lasts_through_the_hour_that_the_clocks_give_back(head):
    week = BERLIN.replace("0302T17", "0309T09").replace("0302", "0112").replace("0309", "0119")
    feed = calendar(f"{week}|RRULE:FREQ=WEEKLY;INTERVAL=2|SUMMARY:Ben", head=head)
    moments = ("10-25T00:30", "10-25T01:30", "10-26T07:59", "10-26T08:00")
    assert [on_call(feed, at) for at in moments] == [["U0BEN"], ["U0BEN"], ["U0BEN"], []]


def test_a_handover_in_the_repeated_hour_comes_on_time():
    first = "UID:a|DTSTART:20261024T010000Z|DTEND:20261025T010000Z|SUMMARY:ada"
    second = "UID:b|DTSTART:20261025T010000Z|DTEND:20261026T010000Z|SUMMARY:Ben"
    feed = calendar(first, second, head="X-WR-TIMEZONE:Europe/Berlin")
    assert [on_call(feed, at) for at in ("10-25T00:30", "10-25T01:00")] == [["U0ADA"], ["U0BEN"]]


def test_shifts_that_share_an_id_both_count_unless_one_is_a_revision():
    """Grafana OnCall gives one id to the parts of a shift that begin in the same hour."""
    first = "UID:s|DTSTART:20260302T090000Z|DTEND:20260302T091500Z|SUMMARY:ada"
    rest = "UID:s|DTSTART:20260302T094500Z|DTEND:20260309T090000Z|SUMMARY:ada"
    for more, expected in (("", [["U0ADA"], [], ["U0ADA"]]), ("|SEQUENCE:1", [[], [], ["U0ADA"]])):
        feed = calendar(first, rest + more)
        assert [on_call(feed, at) for at in ("03-02T09:05", "03-02T09:30", "03-04T12:00")] == expected


def test_a_line_may_be_folded_inside_a_letter():
    assert on_call(always("Dan O\u2019Neil").replace(b"\xe2", b"\xe2\r\n ")) == ["U0DAN"]


@pytest.mark.parametrize(("head", "timezone"), [("X-WR-TIMEZONE:Asia/Tokyo", None), ("", "Asia/Tokyo")])
def test_a_whole_day_is_a_day_in_the_calendars_zone(head, timezone):
    moments = ("03-01T14:59", "03-01T15:00", "03-02T14:59", "03-02T15:00")
    found = [on_call(calendar(ALL_DAY, head=head), at, timezone) for at in moments]
    assert found == [[], ["U0BEN"], ["U0BEN"], []]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("SUMMARY:On Call - Primary|ATTENDEE:ada@example.com", ["U0ADA"]),
        ("ATTENDEE;CN=Ben:MAILTO:private@example.org", ["U0BEN"]),
        ("SUMMARY:On call: ADA  l", ["U0ADA"]),
        ("SUMMARY:[L1] ada", ["U0ADA"]),
        ("SUMMARY:Dan O\u2019Neil", ["U0DAN"]),
        ("SUMMARY:Primary (ben@example.com)", ["U0BEN"]),
        ("SUMMARY:Ada L (covers for Ben)", ["U0ADA"]),
        ("SUMMARY:Ada Smith", ["?"]),
        ("SUMMARY:Ben is away", ["?"]),
        ("SUMMARY:ada@example.com covers for ben@example.com", ["?"]),
        ("SUMMARY:Ben|STATUS:CANCELLED", []),
        ("ATTENDEE;PARTSTAT=DECLINED:mailto:ada@example.com|ATTENDEE:mailto:ben@example.com", ["U0BEN"]),
        (
            "ORGANIZER:mailto:ada@example.com|ATTENDEE:mailto:ada@example.com|ATTENDEE:ben@example.com",
            ["U0BEN"],
        ),
        ("SUMMARY:Ben|ORGANIZER:mailto:ada@example.com|ATTENDEE:mailto:ada@example.com", ["U0BEN"]),
        ("SUMMARY:ben@example.com|ORGANIZER:ada@example.com|ATTENDEE:ada@example.com", ["U0BEN"]),
        ("SUMMARY:On call: Eve|ORGANIZER:ada@example.com|ATTENDEE:ada@example.com", ["?"]),
        ("SUMMARY:On call: Ada L|ATTENDEE:mailto:ben@example.com", ["U0BEN"]),
    ],
)
def test_who_an_event_names(lines, expected):
    assert on_call(b"\xef\xbb\xbf" + calendar(f"{DAY}|{lines}")) == expected


@pytest.mark.parametrize(
    "feed",
    [
        b"",
        b"<html>Sign in</html>",
        always("Ben").removesuffix(b"END:VCALENDAR\r\n"),
        calendar(f"{BERLIN}|SUMMARY:Ben".replace("Europe/Berlin", "Nowhere")),
        calendar("DTSTART:tomorrow|SUMMARY:Ben"),
        calendar(f"{DAY}|RRULE:FREQ=SOMETIMES|SUMMARY:Ben"),
    ],
)
def test_a_broken_feed_is_not_an_empty_rota(feed):
    with pytest.raises(Unreadable):
        on_call(feed)


@pytest.mark.parametrize(
    ("tables", "mistake"),
    [
        ({"approvals": {"approvers": ["rota:other"]}}, "rota:other has no"),
        ({"access": {"users": ["rota:other"]}}, "rota:other has no"),
        ({"rules": [{"tool": "*", "action": "deny", "when": "'rota:other' in groups"}]}, "rota:other has no"),
        (
            {"rules": [{"tool": "*", "action": "deny", "when": "groups.exists(g, g == 'Rota:main')"}]},
            "has no",
        ),
        ({"rotas": {"main": {}}}, "set either pagerduty"),
        ({"rotas": {"main": {"pagerduty": "P1"}}}, "needs token_env"),
        ({"rotas": {"main": {"ical_env": "FEED", "people": {"Ada": "S0614TZR7"}}}}, "is a user group"),
    ],
)
def test_mistakes_in_the_config(tables, mistake):
    sound = {
        "model": {"provider": "openai", "name": "any"},
        "approvals": {"approvers": ["rota:main"], "quorum": 2},
        "rotas": {"Main": {"ical_env": "FEED"}},
    }
    assert Config.model_validate(sound).secret_variables == ("FEED",)
    with pytest.raises(ValueError, match=mistake):
        Config.model_validate(sound | tables)


def test_a_rota_is_no_trigger_or_client():
    assert Origin.of("rota:main") == SLACK
