"""Who is on call in an iCalendar feed."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import httpx

from bot.rotas.source import Shift, Unreadable, fetch, secret
from nod.config.rotas import RotaConfig

EMAIL = re.compile(r"\w[\w.+'-]*@[\w-]+(?:\.[\w-]+)+")
BETWEEN_PARTS = re.compile(r"[:()\[\]<>|]|\s[-\u2013\u2014]\s")  # as in "On call: Ada L" and "[L1] ada"
RECURRENCE = ("RRULE", "RDATE", "RECURRENCE-ID")
TIMES = ("DTSTART", "DTEND", "DURATION", "EXDATE", *RECURRENCE)
FOLD = re.compile(rb"\r?\n[ \t]")  # It may fall between the bytes of one letter.
MARGIN = timedelta(days=1)  # The library misses the edges of a shift in which the clocks change.


def shifts(rota: RotaConfig, deadline: float) -> set[Shift]:
    address = re.sub(r"(?i)^webcals?://", "https://", secret(rota.secret_variable))
    if not re.match(r"(?i)https?://\S+\Z", address):
        raise Unreadable(f"{rota.ical_env} holds no address that starts with https:// or webcal://")
    return shifts_at(
        fetch("the feed", httpx.URL(address), deadline), datetime.now().astimezone(), rota.timezone
    )


def shifts_at(feed: bytes, moment: datetime, timezone: str | None) -> set[Shift]:
    import recurring_ical_events  # here, since most installations have no feed

    calendar = _parsed(feed)
    try:
        zone = ZoneInfo(timezone or str(calendar.get("X-WR-TIMEZONE", "UTC")))
        parts = map(recurring_ical_events.of, _single_and_recurring(calendar))
        near = [each for part in parts for each in part.between(moment - MARGIN, moment + MARGIN)]
        now = moment.timestamp()
        events = [each for each in near if _instant(each.start, zone) <= now < _instant(each.end, zone)]
    except (ValueError, KeyError):
        raise Unreadable("the feed has a time, a zone or a recurrence that makes no sense") from None
    live = (event for event in events if str(event.get("STATUS", "")).upper() != "CANCELLED")
    return {shift for event in live for shift in _people(event)}


def _single_and_recurring(calendar: Any) -> tuple[Any, Any]:
    """The library moves times into the calendar's zone, where one hour a year is ambiguous. Only recurrences need that."""
    single, recurring, events = type(calendar)(), calendar.copy(), calendar.walk("VEVENT")
    ids = {event.get("UID") for event in events if any(name in event for name in RECURRENCE)}
    for event in events:
        (recurring if event.get("UID") in ids else single).add_component(event)
    return single, recurring


def _instant(when: date, zone: ZoneInfo) -> float:
    """All-day events, and times that name no zone, are read in `zone`."""
    time = when if isinstance(when, datetime) else datetime(when.year, when.month, when.day, tzinfo=zone)
    return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()


@lru_cache(maxsize=8)
def _parsed(feed: bytes) -> Any:
    from icalendar import Calendar

    try:
        calendar = Calendar.from_ical(FOLD.sub(b"", feed).decode("utf-8-sig", "replace").strip().encode())
    except ValueError:
        calendar = None
    if calendar is None or calendar.name != "VCALENDAR":
        raise Unreadable("the feed is not a whole calendar")
    for event in calendar.walk("VEVENT"):  # The library passes over these, which would move or drop a shift.
        if any(name in TIMES for name, _ in event.errors):
            raise Unreadable("the feed has a time, a zone or a recurrence that makes no sense")
        if any(_lost_its_zone(event.get(name)) for name in ("DTSTART", "DTEND", "RECURRENCE-ID")):
            raise Unreadable("the feed names a time zone that it does not define")
    _tell_twins_apart(calendar.walk("VEVENT"))
    return calendar


def _tell_twins_apart(events: list[Any]) -> None:
    """The library keeps one event of each id. That is right only if it is a later revision of the others."""
    seen = Counter[tuple[str, str]]()
    for event in events:
        if "UID" in event and not any(name in event for name in RECURRENCE):
            key = str(event["UID"]), str(event.get("SEQUENCE", 0))
            if seen[key]:
                event["UID"] = f"{key[0]} {seen[key]}"
            seen[key] += 1


def _lost_its_zone(time: Any) -> bool:
    return bool(time and "TZID" in time.params and isinstance(time.dt, datetime) and not time.dt.tzinfo)


def _people(event: Any) -> Iterator[Shift]:
    """An event's guests are on call. If it has none, its title says who is."""
    title = str(event.get("SUMMARY", "")).strip()
    parts = (title, *BETWEEN_PARTS.split(title))
    invited = [
        each for each in event.attendees if each.params.get("CUTYPE", "INDIVIDUAL").upper() == "INDIVIDUAL"
    ]
    # Calendars list whoever made the event among its guests.
    guests = [each for each in invited if _email(each) != _email(event.get("ORGANIZER", ""))]
    for guest in guests:
        declined = guest.params.get("PARTSTAT", "").upper() in ("DECLINED", "DELEGATED")
        if not declined and guest.params.get("ROLE", "").upper() != "NON-PARTICIPANT":
            email, name = _email(guest), str(guest.params.get("CN", ""))
            yield Shift(name or email, (email, name), email)
    if not guests:
        emails = EMAIL.findall(title)
        email = emails[0] if len(emails) == 1 else ""  # "a@… covers for b@…" does not put both on call
        yield Shift(title or "an event with no title", (email,) * bool(email) + parts, email)


def _email(address: object) -> str:
    return str(address).strip().lower().removeprefix("mailto:")
