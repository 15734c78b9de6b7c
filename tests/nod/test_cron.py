"""When a schedule ticks."""

import random
from datetime import datetime
from itertools import islice, takewhile

import pytest

from nod.cron import Cron


def at(written):
    return datetime.fromisoformat(written).timestamp()


def fired(cron, start, hours):
    """By a bot that looks every seven minutes."""
    ticks, last = [], at(start)
    for now in range(int(last), int(last) + hours * 3600, 420):
        if due := cron.latest(last, now):
            ticks.append(cron.local(last := due)[-9:].strip())
    return ticks


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2026-03-08T00:10-05:00", ["03:00 EDT"]),
        ("0,30 2,3 * * *", "2026-03-08T00:10-05:00", ["03:00 EDT", "03:30 EDT"]),
        ("30 1 * * *", "2026-11-01T00:10-04:00", ["01:30 EDT"]),
        ("15 30 1 * * *", "2026-11-01T00:10-04:00", ["01:30 EDT"]),
        ("30 1 * * *", "2026-11-01T01:10-05:00", []),
        ("0 * * * *", "2026-11-01T00:10-04:00", ["01:00 EDT", "01:00 EST", "02:00 EST"]),
    ],
)
def test_a_change_of_the_clocks(expression, start, expected):
    assert fired(Cron.read(expression, "America/New_York"), start, 3) == expected


def test_after_an_outage_the_latest_tick_is_the_last_of_all_that_were_missed():
    chance = random.Random(1)
    for _ in range(150):
        expression = chance.choice(["30 1 * * *", "30 2 * * *", "*/20 * * * *", "0 9 * * MON", "5 0-3 * * *"])
        cron = Cron(expression, chance.choice(["America/New_York", "Australia/Lord_Howe"]))
        now = at(chance.choice(["2026-03-08T07:00Z", "2026-11-01T06:00Z"])) + chance.randrange(-5400, 5400)
        start = now - chance.choice([600, 7200, 200_000])
        missed = list(takewhile(lambda tick, now=now: tick <= now, cron.after(start)))
        assert cron.latest(start, now) == (missed[-1] if missed else None)


def test_it_is_read_as_people_type_it():
    cron = Cron.read(" 0  9 * * mon-fri\n", " america/new york")
    assert cron.in_words == "At 09:00 on Monday through Friday, America/New_York time"
    assert Cron.read("0,50 9,10 1 1 *", "utc").shortest_gap == 600


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@daily", "0 0 * * *"),
        ("Hourly", "0 * * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@every 15m", "*/15 * * * *"),
        ("@every 24h", "0 0 * * *"),
        ("`0 9 ? * Monday \u2013 Friday`", "0 9 * * 1-5"),
        ("0 9 * * sat-sun", "0 9 * * 0,6"),
        ("0 9, 17 1 January,sept *", "0 9,17 1 1,9 *"),
    ],
)
def test_other_spellings(written, meant):
    assert Cron.read(written, "UTC").in_words
    assert list(islice(Cron.read(written, "UTC").after(0), 20)) == list(
        islice(Cron(meant, "UTC").after(0), 20)
    )


@pytest.mark.parametrize(
    ("expression", "zone", "cause"),
    [
        ("@reboot", "UTC", "Wrong number of fields"),
        ("@every 7m", "UTC", "Give the minute"),
        ("0 9 * * ? *", "UTC", "Quartz and AWS"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "UTC", "as timezone"),
        ("0 9 * * *", " est", "summer time.*America/New_York"),
        ("0 9 * * *", "GMT", "summer time.*Europe/London"),
        ("0 0 30 2 *", "UTC", "day-of-month"),
        ("0 9 * * *", "Berlin", "not a time zone"),
        ("0 9 * * *", "../UTC", "not a time zone"),
    ],
)
def test_a_refusal_names_its_cause(expression, zone, cause):
    with pytest.raises(ValueError, match=cause):
        Cron.read(expression, zone)
