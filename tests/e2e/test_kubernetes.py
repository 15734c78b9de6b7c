"""The Kubernetes toolset in a whole installation, with a real control plane."""

import time
from datetime import UTC, datetime

import pytest

from nod_demo.model import Say
from tests.e2e.test_evidence import evidence, page
from tests.e2e.test_triggers import ALERTS, roots, trigger, with_channel
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.api import TOKEN, Api
from tests.harness.kubernetes.fixtures import cluster  # noqa: F401
from tests.harness.kubernetes.manifests import workload
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, Thread, calls, plan, report, step

pytestmark = pytest.mark.slow
OPS = "C0OPS0001"
CONFIG = f"""
[tools.kubernetes]

{trigger("pages")}
[clients.ci]
secret_env = "CI_TOKEN"
channel = "{OPS}"

[[rules]]
tool = "*"
when = "reads"
action = "allow"
read_only = true
"""


@pytest.fixture
def world(new_world, cluster):  # noqa: F811
    world = new_world(
        CONFIG,
        env={"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET},
        lease="15s",
    )
    world.slack.add_channel(OPS, "ops", members=[ANA, CARL])
    return with_channel(world).start()


def test_the_model_and_people_are_told_if_the_only_context_may_be_another_cluster(world):
    for label, doubted in (("production", True), ("staging", False)):
        thread = page(world, namespace="default", cluster=label)
        thread.sees("I looked.", 60)
        for told in (evidence(thread), str([each.shown for each in thread.posts])):
            assert ("only Kubernetes context, staging" in told) == doubted


def test_doctor_does_not_call_the_toolset_your_own(world):
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    assert "of your own load, and 10 of Nod's toolsets." in world.nod("doctor")[1]


def test_changes_include_what_nod_and_its_clients_did_in_this_channel_alone(world):
    for name, channel in (("seen-here", OPS), ("private", None)):
        thread = world.ask(
            calls(("get_status", name), ("notify", name), ("restart", name)), Say("Done"), channel=channel
        )
        thread.tap()
        thread.sees("Done")
    api = Api(world)
    id = api.own("migrate", "orders")
    card = until(lambda: [each for each in world.slack.messages(OPS) if "Approve" in each.buttons])[0]
    world.slack.tap(ANA, card, "Approve")
    api.reaches(id, "approved")
    api.start(id)
    api.finish(id)
    api.reaches(id, "ok")

    thread = world.ask(calls(("kubernetes_changes", {})), report, channel=OPS)
    thread.sees("Results")
    [told] = thread.requests[-1].new_results
    assert [line.partition("Through Nod: ")[2] for line in told.splitlines() if "Through Nod" in line] == [
        'ci.migrate(name="orders") for the client ci, approved by Ana: ok',
        'restart(name="seen-here"), approved by Ana: ok',
        "notify, with no card",
    ]


ROLL_BACK = """
description = "Roll web back"
params.namespace = { type = "string", enum = ["prompt", "late"] }
on = { trigger = "pages", when = "true", arguments = { namespace = "{alert.namespace}" } }
steps = [{ tool = "kubernetes_rollback", arguments = { namespace = "{namespace}", name = "web" } }]
"""
UNATTENDED = """
[[rules]]
tool = "kubernetes_rollback"
when = 'runbook == "roll_back"'
action = "allow"
unattended = true
"""


def test_a_late_page_rolls_back_no_hotfix_that_nobody_was_shown(new_world, cluster):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    world = with_channel(new_world(CONFIG + UNATTENDED, env=env, lease="15s"))
    (world.folder / "runbooks").mkdir(exist_ok=True)
    (world.folder / "runbooks/roll_back.toml").write_text(ROLL_BACK)
    world.slack.add_channel(OPS, "ops", members=[ANA, CARL])
    world.start()

    def paged(namespace, meanwhile):
        cluster.rolled_out(cluster.namespace(namespace, workload()))
        for words in ("set image deployment/web app=shop/web:2.0", meanwhile):
            began = datetime.now(UTC).isoformat()
            time.sleep(1)  # Kubernetes keeps whole seconds.
            cluster.kubectl(f"-n {namespace} {words}")
            cluster.rolled_out(namespace)
        assert deliver(world, group(namespace, started=began, namespace=namespace)).is_success
        thread = Thread(world, "", [], ALERTS)
        [thread.root] = until(lambda: roots(world, namespace))
        return thread

    def image(namespace):
        return cluster.kubectl(f"-n {namespace} get deployment/web -o jsonpath={{..image}}")

    web = {"namespace": "late", "name": "web"}
    world.model.script = lambda request: Say("Done") if request.turns else calls(("kubernetes_rollback", web))
    paged("prompt", "rollout restart deployment/web")
    until(lambda: image("prompt") == "shop/web:1.0", 60)

    thread = paged("late", "set image deployment/web app=shop/web:2.1")
    until(
        lambda: image("late") != "shop/web:2.1" or any("Approve" in each.buttons for each in thread.posts), 60
    )
    assert image("late") == "shop/web:2.1"
    assert any("since the alert began" in each.shown for each in thread.posts)
    [card] = [each for each in thread.posts if "Approve" in each.buttons]
    assert "shop/web:2.1 → shop/web:2.0" in card.shown
    world.slack.tap(ANA, card, "Approve")
    until(lambda: image("late") == "shop/web:2.0", 60)


def test_a_drain_answers_for_the_pods_that_an_earlier_step_moved_to_its_node(new_world, cluster):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    config = CONFIG.replace("[tools.kubernetes]", '[tools.kubernetes]\nrollout_timeout = "6s"')
    world = with_channel(new_world(config, env=env, lease="15s")).start()
    pooled = {"nodeSelector": {"pool": "small"}, "tolerations": [{"key": "small", "operator": "Exists"}]}
    pool = {"pool": "small"}, [{"key": "small", "effect": "NoSchedule"}]
    cluster.kubelet.add_node("small-1", *pool)
    cluster.rolled_out(cluster.namespace("pooled", workload(pod=pooled)))
    cluster.kubelet.add_node("small-2", *pool)

    thread = world.ask(plan(*(step("kubernetes_drain", {"node": f"small-{n}"}) for n in (1, 2))), report)
    assert thread.card().shown.count("check is worked out again as the drain begins") == 2
    thread.tap()
    thread.tap(index=1)
    until(lambda: thread.cards[2:] or "is verified" in thread.card().shown, 60)
    assert "is verified" not in thread.card().shown
    assert "recovered is false" in thread.card(2).shown
    thread.tap("Undo", index=2)
    cluster.rolled_out("pooled")


TRY_MORE_MEMORY = """
description = "Give web more memory"
params.namespace = { type = "string", enum = ["approved", "hotfixed"] }
on = { trigger = "pages", when = "true", arguments = { namespace = "{alert.namespace}" } }

[[steps]]
tool = "kubernetes_set"
arguments = { namespace = "{namespace}", name = "web", resources = { "limits.memory" = "1Gi" } }
undo = { tool = "kubernetes_rollback", arguments = { namespace = "{namespace}", name = "web" } }

[[steps]]
until_resolved = "12s"
"""


@pytest.mark.parametrize("namespace", ["approved", "hotfixed"])
def test_an_undo_tells_its_own_step_from_a_hotfix(new_world, cluster, namespace):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    rule = UNATTENDED.replace('"kubernetes_rollback"', '["kubernetes_rollback", "kubernetes_set"]')
    world = with_channel(new_world(CONFIG + rule * (namespace == "hotfixed"), env=env, lease="15s"))
    (world.folder / "runbooks").mkdir(exist_ok=True)
    (world.folder / "runbooks/roll_back.toml").write_text(TRY_MORE_MEMORY)
    world.model.script = lambda request: Say("Done")
    world.start()
    cluster.rolled_out(cluster.namespace(namespace, workload()))
    began = datetime.now(UTC).isoformat()
    time.sleep(1)
    assert deliver(world, group(namespace, started=began, namespace=namespace)).is_success
    thread = Thread(world, "", [], ALERTS)
    [thread.root] = until(lambda: roots(world, namespace))
    if namespace == "approved":
        thread.tap()
    spec = f"-n {namespace} get deployment/web -o jsonpath={{.spec}}"
    if namespace == "hotfixed":
        until(lambda: "✅ 2. Check" in thread.card().shown, 60)
        time.sleep(7)
        cluster.kubectl(f"-n {namespace} set image deployment/web app=shop/web:2.1")
    until(lambda: any(each.shown.startswith("Done") for each in thread.posts), 60)
    assert ("web:2.1" if namespace == "hotfixed" else "128Mi") in cluster.kubectl(spec)


def test_the_undo_of_a_persons_runbook_spares_a_hotfix_too(new_world, cluster):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    world = with_channel(new_world(CONFIG, env=env, lease="15s"))
    (world.folder / "runbooks").mkdir(exist_ok=True)
    never = 'tool = "get_status"\narguments = { name = "web" }\nuntil = "false"\nwithin = "10s"'
    runbook = TRY_MORE_MEMORY.replace("approved", "typed").replace('until_resolved = "12s"', never)
    (world.folder / "runbooks/more_memory.toml").write_text(runbook)
    cluster.rolled_out(cluster.namespace("typed", workload()))
    thread = world.start().ask(calls(("more_memory", {"namespace": "typed"})), report)
    thread.tap()
    until(lambda: "✅ 2. Check" in thread.card().shown, 60)
    time.sleep(7)
    cluster.kubectl("-n typed set image deployment/web app=shop/web:2.1")
    assert "Still in effect: step 1" in thread.sees("Results", 60).shown
    assert "web:2.1" in cluster.kubectl("-n typed get deployment/web -o jsonpath={.spec}")


def test_a_tap_on_undo_rolls_back_no_later_release_unseen(new_world, cluster):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    rule = UNATTENDED.replace('"kubernetes_rollback"', '["kubernetes_rollback", "kubernetes_set"]')
    world = with_channel(new_world(CONFIG + rule, env=env, lease="15s"))
    (world.folder / "runbooks").mkdir(exist_ok=True)
    runbook = TRY_MORE_MEMORY.replace("approved", "released").rpartition("[[steps]]")[0]
    (world.folder / "runbooks/roll_back.toml").write_text(runbook)
    cluster.rolled_out(cluster.namespace("released", workload()))
    thread = world.start().ask(calls(("roll_back", {"namespace": "released"})), report)
    thread.sees("Results", 60)
    time.sleep(7)
    cluster.kubectl("-n released set image deployment/web app=shop/web:3.0")
    cluster.rolled_out("released")
    thread.tap("Undo")
    assert "Nothing was changed" in thread.sees("Undo: roll_back", 60).shown
    assert "web:3.0" in cluster.kubectl("-n released get deployment/web -o jsonpath={.spec}")


@pytest.mark.parametrize("when", ["before", "during", "planned", "stopped"])
def test_a_new_template_is_verified_only_by_pods_that_run_it(new_world, cluster, when):  # noqa: F811
    env = {"KUBECONFIG": str(cluster.kubeconfig), "CI_TOKEN": TOKEN, "PAGES_SECRET": SECRET}
    config = CONFIG.replace("[tools.kubernetes]", '[tools.kubernetes]\nrollout_timeout = "10s"')
    world = with_channel(new_world(config, env=env, lease="15s")).start()
    cluster.rolled_out(cluster.namespace(when, workload(replicas=0 if when == "before" else 2)))
    web = {"namespace": when, "name": "web"}
    steps = [step("kubernetes_set", web | {"image": "shop/web:2" if when == "planned" else "shop/web:crash"})]
    down, up = (step("kubernetes_scale", web | {"replicas": count}) for count in (0, 3))
    steps = {"planned": [down, *steps, up], "stopped": [down, *steps]}.get(when, steps)
    thread = world.ask(plan(*steps), report)
    thread.tap()
    if when == "during":
        until(lambda: "crash" in cluster.kubectl(f"-n {when} get deployment/web -o jsonpath={{..image}}"))
        cluster.kubectl(f"-n {when} scale deployment/web --replicas=0")
    until(lambda: thread.cards[1:] or "✅ Done" in thread.card().shown, 60)
    if when == "planned":
        thread.tap(index=1)  # The undo of the last step has changed.
        thread.sees("Results", 60)
    assert ("is verified" in thread.card().shown) == (when == "planned")
    assert when != "during" or "Keep" in thread.card(1).buttons
    assert when != "stopped" or "it has no pods" in thread.card().shown
