"""From a page to a checked fix, with the example's config and a real control plane. The model is scripted."""

import json
import re

import pytest

from nod_demo.model import Say
from tests.examples.conftest import EXAMPLES
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.kubernetes.fixtures import cluster  # noqa: F401
from tests.harness.kubernetes.manifests import PASSWORD, workload
from tests.harness.processes import until
from tests.harness.world import ANA, Thread, World, calls

pytestmark = pytest.mark.slow
CHANNEL = "C024BE91L"


@pytest.fixture
def paged(cluster, tmp_path):  # noqa: F811
    """Rolls a bad image out and sends its alert. The model quotes the evidence, and proposes the given fix."""
    example = (EXAMPLES / "kubernetes/nod.toml").read_text()
    config = example[example.index("[tools.") :].replace("contexts =", 'rollout_timeout = "20s"\ncontexts =')
    env = {"KUBECONFIG": str(cluster.kubeconfig), "PAGES_SECRET": SECRET}

    def paged(namespace, tool, **more):
        web = {"context": "staging", "namespace": namespace, "name": "web"}

        def script(request):
            thread.requests.append(request)
            if not request.turns:
                cause = re.search(r"Failed to pull .*", "\n".join(request.texts))[0]
                return calls((tool, web | more), text=cause)
            return Say(f"Result: {request.new_results[0]}")

        cluster.rolled_out(cluster.namespace(namespace, workload()))
        cluster.kubectl(f"-n {namespace} set image deployment/web app=shop/web:missing")
        until(lambda: "ImagePullBackOff" in cluster.kubectl(f"-n {namespace} get pods"))
        world.model.script = script
        thread = Thread(world, "", [], CHANNEL)
        labels = {"cluster": "staging", "namespace": namespace, "deployment": "web"}
        assert deliver(world, group("RolloutStuck", **labels)).is_success
        [thread.root] = until(lambda: [each for each in world.slack.messages(CHANNEL) if not each.thread_ts])
        return thread

    with World(tmp_path, config, env=env, lease="15s") as world:
        world.slack.add_channel(CHANNEL, "alerts", members=[ANA])
        world.start()
        yield paged
        stored = [
            world.redis.client.xrange("nod:audit"),
            [each.shown for each in world.slack.messages(CHANNEL)],
        ]
        assert PASSWORD not in json.dumps(stored) + world.logs


def image(cluster, namespace):  # noqa: F811
    return cluster.kubectl(f"-n {namespace} get deployment/web -o jsonpath={{..image}}")


def test_one_tap_rolls_a_bad_image_back_and_its_check_passes(cluster, paged):  # noqa: F811
    thread = paged("shop", "kubernetes_rollback")
    card = thread.card().shown
    assert "not found" in card and "shop/web:missing → shop/web:1.0" in card
    assert "the rollback is complete and all pods are ready within 20" in card and "template is" not in card
    assert image(cluster, "shop") == "shop/web:missing" and len(thread.requests) == 1
    thread.tap()
    assert "The change is verified" in thread.sees("Result: ", 60).shown
    assert image(cluster, "shop") == "shop/web:1.0" and len(thread.cards) == 1
    assert "kubernetes staging shop/web" in [lock for each in thread.audit for lock in each.get("locks", [])]


def test_a_wrong_fix_undoes_itself(cluster, paged):  # noqa: F811
    thread = paged("store", "kubernetes_set", image="shop/web:crash")
    thread.tap()
    until(lambda: image(cluster, "store") == "shop/web:crash")
    thread.sees("Result: The plan failed. Its undos ran.", 90)
    assert "it is not true that the change is complete and all pods are ready" in thread.card().shown
    assert image(cluster, "store") == "shop/web:missing" and len(thread.cards) == 1
