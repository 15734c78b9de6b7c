"""However the deliveries come, the same alerts are open in the end."""

import random

import pytest

from bot.api.alerts import alertmanager
from bot.triggers.tracking import RETRIES_END, Tracker
from nod.conversation.alerts import Conclusion
from tests.harness.alerts import alert, notification


def history(dice):
    """Returns what two clusters send, each through either of a pair, and the episodes that fire in the end."""
    firing, sent = {"east": {}, "west": {}}, []
    for at in range(10, dice.randrange(20, 200), 10):
        cluster, pod = dice.choice(list(firing)), dice.choice("abc")
        ended = []
        if began := firing[cluster].pop(pod, None):
            ended = [began | {"status": "resolved", "endsAt": alert("", at)["startsAt"]}]
        else:
            firing[cluster][pod] = alert("Down", at, cluster=cluster, pod=pod)
        url = f"http://{dice.choice('12')}.example"
        sent.append(notification(*ended, *firing[cluster].values(), url=url))
    left = [each for pods in firing.values() for each in pods.values()]
    return sent, {alertmanager(notification(each), {}).reports[0].episode.id for each in left}


def take(tracker, body, now=0):
    """Returns the alerts that begin to fire."""
    _, begun = tracker.take(alertmanager(body, {}), now)
    for report in begun:
        tracker.tracks[report.episode.id].conversation = "thread"
    return [report.episode.id for report in begun]


def open_in(tracker):
    return {id for id, track in tracker.tracks.items() if track.status != "resolved"}


def test_late_doubled_and_reordered_deliveries_end_in_the_same_state():
    for seed in range(150):
        sent, expected = history(dice := random.Random(seed))
        jumbled = sent + dice.choices(sent, k=dice.randrange(10))
        dice.shuffle(jumbled)
        for order in (sent, jumbled):
            tracker = Tracker()
            begun = [id for body in order for id in take(tracker, body)]
            assert open_in(tracker) == expected, seed
            assert expected <= set(begun) and len(begun) == len(set(begun)), seed
            if order is sent:
                assert all(tracker.tracks[id].status == "firing" for id in expected), seed


@pytest.mark.parametrize("start", [5, 30])
def test_a_resolution_counts_though_grafana_has_changed_its_start(start):
    take(tracker := Tracker(), notification(alert("Down", 10)))
    take(
        tracker,
        notification(alert("Down", start) | {"status": "resolved", "endsAt": alert("", 30)["startsAt"]}),
    )
    assert open_in(tracker) == set()


def test_an_alert_that_comes_back_with_its_old_start_is_no_retry_for_ever():
    firing = alert("Down")
    take(tracker := Tracker(), notification(firing | {"status": "resolved"}))
    assert not take(tracker, notification(firing), now=RETRIES_END)
    assert take(tracker, notification(firing), now=RETRIES_END + 1)


@pytest.mark.parametrize("start", [5, 15])
def test_an_alert_that_comes_back_with_the_start_of_another_replica_is_in_doubt(start):
    over = alert("Down", 10) | {"status": "resolved", "endsAt": alert("", 50)["startsAt"]}
    take(tracker := Tracker(), notification(alert("Down", 10)))
    take(tracker, notification(over))
    for now, each in enumerate([start, start, 10, start]):
        take(tracker, notification(alert("Down", each)), now * 3600)
        assert open_in(tracker) or list(tracker.doubts().values()) == [{"Down"}]
    take(tracker, notification(over), 4 * 3600)
    assert not (open_in(tracker) or tracker.doubts())


@pytest.mark.parametrize(
    "news", [alert("Down") | {"status": "resolved"}, alert("Down", 90), alert("Down", 90, pod="another")]
)
def test_a_doubt_lasts_until_the_sender_says_more(news):
    take(tracker := Tracker(), notification(firing := alert("Down")))
    take(tracker, notification(firing | {"status": "resolved"}))
    take(tracker, notification(firing))
    assert tracker.doubts() == {"thread": {"Down"}}
    take(tracker, notification(news))
    assert not tracker.doubts()


def test_grafana_names_its_rule():
    [report] = alertmanager(notification(alert("DatasourceNoData", rulename="Disk full")), {}).reports
    assert report.alert.name == "DatasourceNoData (Disk full)"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Cause: A leak.\r\nConfidence: High\r\nVerdict: Noise.\r\n", ("A leak.", "high", True)),
        ("- **Cause**: A leak.\n- **Verdict:** not noise", ("A leak.", "", False)),
        ("> Cause: a quoted log line\n> Verdict: noise", None),
        ("The cause: unclear", None),
    ],
)
def test_a_conclusion_is_read_as_models_write_it(answer, expected):
    found = Conclusion.read(answer, 1)
    assert (found and (found.cause, found.confidence, found.noise)) == expected
