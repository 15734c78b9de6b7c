"""The report's figures. What cannot be known is None, and what is known only in part says so."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from nod.audit.runs import Change, Run
from nod.config.schema import Price
from nod.text import duration

NOISIEST = 10
Prices = Mapping[str, Price]


@dataclass(frozen=True)
class Amount:
    value: float | None
    complete: bool  # If not, the true amount is at least `value`.

    @classmethod
    def of(cls, known: float, complete: bool) -> "Amount":
        return cls(known if known or complete else None, complete)

    def in_words(self, digits: int = 0) -> str:
        if self.value is None:
            return "unknown"
        tiny = 0 < self.value < 10**-digits  # It must not be rounded to nothing.
        return f"{'' if self.complete else 'at least '}{self.value:,.{digits + 4 * tiny}f}"


@dataclass(frozen=True)
class Times:
    """Lengths of time, in seconds."""

    count: int
    median: float | None
    total: float | None

    @classmethod
    def of(cls, seconds: Iterable[float]) -> "Times":
        known = list(seconds)
        return cls(len(known), round(median(known), 3), round(sum(known), 3)) if known else cls(0, None, None)

    def in_words(self, total: bool = False) -> str:
        seconds = self.total if total else self.median
        return "-" if seconds is None else duration(seconds)


@dataclass(frozen=True)
class Figures:
    incidents: int
    requests: int
    time_to_card: Times
    time_to_verified_fix: Times
    waiting_for_people: Times
    cards_approved: int
    cards_denied: int
    cards_expired: int
    plans_run: int
    plans_approved: int
    plans_denied: int
    plans_undone: int
    plans_verified: Amount
    right: int
    wrong: int
    tokens: Amount
    cost: Amount

    def in_words(self) -> dict[str, str]:
        return {
            "Incidents": f"{self.incidents:,}",
            "Requests": f"{self.requests:,}",
            "Median time to the card": self.time_to_card.in_words(),
            "Median time to a verified fix": self.time_to_verified_fix.in_words(),
            "Median wait for people": self.waiting_for_people.in_words(),
            "Total wait for people": self.waiting_for_people.in_words(total=True),
            "Cards approved": f"{self.cards_approved:,}",
            "Cards denied": f"{self.cards_denied:,}",
            "Cards expired": f"{self.cards_expired:,}",
            "Plans run": f"{self.plans_run:,}",
            "Plans approved": f"{self.plans_approved:,}",
            "Plans denied": f"{self.plans_denied:,}",
            "Plans undone": f"{self.plans_undone:,}",
            "Plans verified": self.plans_verified.in_words(),
            "Conclusions right": f"{self.right:,}",
            "Conclusions wrong": f"{self.wrong:,}",
            "Tokens": self.tokens.in_words(),
            "Cost": self.cost.in_words(2),
        }


@dataclass(frozen=True)
class Spending:
    replies: int
    input_tokens: Amount
    output_tokens: Amount
    cost: Amount


@dataclass(frozen=True)
class Noisy:
    alert: str
    incidents: int
    called_noise: Amount  # by the model


@dataclass(frozen=True)
class Report:
    total: Figures
    triggers: dict[str, Figures]
    channels: dict[str, Figures]
    runbooks: dict[str, Figures]
    noisiest_alerts: list[Noisy]
    models: dict[str, Spending]
    gaps: list[str]  # why a figure is unknown or partial


def report_on(runs: Sequence[Run], prices: Prices, unreadable: int = 0) -> Report:
    def by(key: Callable[[Run], str]) -> dict[str, Figures]:
        groups: defaultdict[str, list[Run]] = defaultdict(list)
        for run in runs:
            groups[key(run)].append(run)
        return {name: figures(groups[name], prices) for name in sorted(groups) if name}

    runbooks = sorted({change.runbook for run in runs for change in run.changes} - {""})
    models, older = spending(runs, prices), sum(run.older for run in runs)
    unpriced = [name for name in models if name not in prices]
    uncounted = [name for name, each in models.items() if not each.input_tokens.complete]
    gaps = {
        f"{older:,} run(s) are from an earlier release, which recorded neither tokens nor verified fixes.": older,
        f"The config has no [prices] for {', '.join(unpriced)}.": unpriced,
        f"The provider did not count the tokens of every reply of {', '.join(uncounted)}.": uncounted,
        f"{unreadable:,} record(s) cannot be read, and are left out. Run nod audit verify.": unreadable,
    }
    return Report(
        total=figures(runs, prices),
        triggers=by(lambda run: run.trigger),
        channels=by(lambda run: run.channel or "unknown"),
        runbooks={name: figures(list(using(name, runs)), prices) for name in runbooks},
        noisiest_alerts=noisiest(runs),
        models=models,
        gaps=[text for text, applies in gaps.items() if applies],
    )


def using(runbook: str, runs: Iterable[Run]) -> Iterable[Run]:
    """Yields the runs that used a runbook, without their other changes."""
    for run in runs:
        if own := [change for change in run.changes if change.runbook == runbook]:
            yield replace(run, changes=own)


def figures(runs: Sequence[Run], prices: Prices) -> Figures:
    changes = [change for run in runs for change in run.changes]
    cards = [card for change in changes for card in change.cards]
    plans = [change for change in changes if change.is_plan and not change.undoes]
    answers, ratings = (
        Counter(card.answer for card in cards),
        [r for run in runs for r in run.ratings.values()],
    )
    models, recent = spending(runs, prices).values(), not any(run.older for run in runs)
    unsure = any(run.older and each.is_plan and each.ran for run in runs for each in run.changes)

    def first(moments: Callable[[Change], Iterable[float]]) -> Times:
        found = (
            (run, [at for each in run.changes for at in moments(each)]) for run in runs if run.is_incident
        )
        return Times.of(min(times) - run.began_at for run, times in found if times)

    def answered(answer: str) -> int:
        return sum(any(card.answer == answer for card in plan.cards) for plan in plans)

    def total(amounts: list[Amount]) -> Amount:
        return Amount.of(
            sum(each.value or 0 for each in amounts), recent and all(a.complete for a in amounts)
        )

    return Figures(
        incidents=sum(run.is_incident for run in runs),
        requests=sum(run.requests for run in runs),
        time_to_card=first(lambda change: (card.asked_at for card in change.cards)),
        time_to_verified_fix=first(fixed_at),
        waiting_for_people=Times.of(card.waited for card in cards if card.answer),
        cards_approved=answers["approved"],
        cards_denied=answers["denied"],
        cards_expired=answers["expired"],
        plans_run=sum(plan.ran for plan in plans),
        plans_approved=answered("approved"),
        plans_denied=answered("denied"),
        plans_undone=sum(plan.undone for plan in plans),
        plans_verified=Amount.of(sum(bool(fixed_at(plan)) for plan in plans), not unsure),
        right=sum(ratings),
        wrong=len(ratings) - sum(ratings),
        tokens=total([amount for each in models for amount in (each.input_tokens, each.output_tokens)]),
        cost=total([each.cost for each in models]),
    )


def fixed_at(change: Change) -> list[float]:
    """A fix that someone undid is no fix."""
    return [change.verified_at] if change.verified_at and not change.undone else []


def spending(runs: Iterable[Run], prices: Prices) -> dict[str, Spending]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        for model, used in run.usage.items():
            counts[model].update(used)
    return {model: priced(counts[model], prices.get(model)) for model in sorted(counts)}


def priced(used: Counter[str], price: Price | None) -> Spending:
    complete, cost = not used["uncounted"], Amount(None, False)
    if price:
        cached = {"cache_read": price.cache_read, "cache_write": price.cache_write}
        millionths = used["input"] * price.input + used["output"] * price.output
        millionths += sum(
            used[kind] * (rate - price.input) for kind, rate in cached.items() if rate is not None
        )
        cost = Amount.of(round(millionths / 1e6, 6), complete)
    return Spending(
        used["replies"], Amount.of(used["input"], complete), Amount.of(used["output"], complete), cost
    )


def noisiest(runs: Sequence[Run]) -> list[Noisy]:
    fired = Counter(alert for run in runs for alert in sorted(run.alerts))
    noise = Counter(alert for run in runs if run.noise for alert in run.alerts)
    older = {alert for run in runs if run.older for alert in run.alerts}
    return [
        Noisy(alert, count, Amount.of(noise[alert], alert not in older))
        for alert, count in fired.most_common(NOISIEST)
    ]
