"""A runbook that is saved from a fix begins only for alerts about what it would change."""

import tomllib

import pytest

from nod_demo.model import Say
from tests.e2e.test_runbooks import CONFIG, page, prepared, rooted
from tests.e2e.test_triggers import ALERTS
from tests.harness.alerts import SECRET, alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import World, plan, report, step

POD = "web-55b54bdf9d-4djcv"
WORKERS = ["web-worker-696f485f98-7rq4f", "web-db-0", "web-agent-x7k2p"]
CHECK = step("errors", {"service": "cache"}) | {"until": "result.count == 0"}
FIX = plan(step("bounce", {"service": "cache"}), step("restart", "web"), CHECK)


def install_draft(thread):
    thread.tap()
    until(lambda: "Save as runbook" in thread.card().buttons)
    thread.tap("Save as runbook")
    [file] = until(lambda: [file for post in thread.posts for file in post.files])
    text = file.content.decode()
    named = tomllib.loads(text)["on"]["when"].split(" && ")[0]  # Each page here has a name of its own.
    (thread.world.folder / "runbooks/saved.toml").write_text(text.replace(named, "true"))
    thread.world.restart()


def begins(world, **labels):
    thread = page(world, Say("I looked."), **labels)
    until(lambda: thread.cards or thread.requests)
    return bool(thread.cards)


@pytest.mark.parametrize(
    ("labels", "label", "same", "others"),
    [
        ({"pod": POD}, "pod", "web-66476d4d4d-kb9sp", WORKERS),
        ({"pod": "web-0", "namespace": "web"}, "pod", "web-12", [*WORKERS, "redis-0"]),
        ({"namespace": "web", "deployment": "web"}, "deployment", "web", ["redis"]),
    ],
)
def test_a_neighbours_alert_does_not_begin_it(tmp_path, labels, label, same, others):
    labels |= {"service": "cache"}
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        install_draft(page(prepared(world), FIX, report, **labels))
        assert [each for each in [*others, same] if begins(world, **labels | {label: each})] == [same]


def test_a_fix_for_several_pods_is_still_for_their_workload_alone(tmp_path):
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        thread = prepared(world).thread(FIX, report, channel=ALERTS)
        pods = ["redis-0", "web-0", "web-1"]
        deliver(world, notification(*(alert(thread.tag, service="cache", pod=each) for each in pods)))
        install_draft(rooted(world, thread))
        assert [pod for pod in pods if begins(world, service="cache", pod=pod)] == ["web-0", "web-1"]


@pytest.mark.parametrize(
    ("name", "instance"),
    [
        ("db1", "db1:9100"),
        ("db1", "db1.example.com"),
        ("db1:9100", "db1:9100"),
        ('up{host="db1:9100"}', "db1:9100"),
    ],
)
def test_a_fix_for_one_host_begins_for_no_other(tmp_path, name, instance):
    fix = plan(step("bounce", {"service": "cache"}), step("restart", name), CHECK)
    with World(tmp_path, CONFIG, env={"PAGES_SECRET": SECRET}) as world:
        install_draft(page(prepared(world), fix, report, service="cache", host=instance))
        hosts = [instance.replace("db1", "db2"), instance]
        assert [host for host in hosts if begins(world, service="cache", host=host)] == [instance]
