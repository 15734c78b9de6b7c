"""`nod doctor --live`, and the samples that it has Slack validate."""

import json
import sys
import threading
import time
from importlib import import_module
from inspect import getmembers, isfunction
from pkgutil import iter_modules
from typing import get_args

import pytest

from bot.slack import views
from bot.slack.taps import MODALS
from bot.slack.views.blocks import LABELS
from nod.conversation.posts import PostKind
from nod_cli.doctor.samples import samples
from nod_demo.model import HttpError, Say
from nod_demo.slack import Error, block_kit
from tests.harness.processes import free_port, until
from tests.harness.world import ANA, CARL, calls

ADD = "Add a story that shows it to nod_cli/doctor/samples.py"


def test_the_samples_hold_every_kind_of_post_button_modal_and_view():
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        drawn = list(samples(ANA))
    finally:
        sys.setprofile(None)
    names, text = {name.split()[1] for name, _ in drawn}, json.dumps(drawn)
    assert {*get_args(PostKind), *MODALS} - names == set(), ADD
    assert [
        each for each in LABELS if f'"action_id": "{each}"' not in text and f'"{each}:' not in text
    ] == [], ADD
    modules = (import_module(f"{views.__name__}.{each.name}") for each in iter_modules(views.__path__))
    functions = {name: each for module in modules for name, each in getmembers(module, isfunction)}
    drawing = [name for name in functions if name.endswith(("_blocks", "_modal", "_view"))]
    assert [name for name in drawing if functions[name].__code__ not in called] == [], ADD


def test_the_samples_are_valid_block_kit():
    checks = {"modal": block_kit.check_modal, "home": block_kit.check_home}
    for _, payload in samples(ANA):
        checks[payload["type"]](payload) if "type" in payload else block_kit.check_message(payload["blocks"])


def probe(request):
    return Say("Done.") if request.new_results else calls(("probe", {"word": "ready"}))


def lines(output, level):
    return "\n".join(line for line in output.splitlines() if line.startswith(level))


def answer_the_update_late(slack):
    """So doctor reads of the tap before that has been acknowledged."""
    reading, updated = threading.Event(), threading.Event()

    def before(method, _):
        if method == "conversations.replies":
            reading.set()
            updated.wait(10)

    def after(method, _):
        if method == "chat.update":
            updated.set()
            time.sleep(0.4)

    slack.intercept, slack.after = before, after
    assert reading.wait(20)


@pytest.mark.slow
@pytest.mark.parametrize(("socket", "running"), [(True, True), (True, False), (False, False)])
def test_the_whole_path_is_tried_and_nothing_is_stored(new_world, socket, running):
    world = new_world(socket=socket)
    world.model.script, channel, port = probe, world.channel(), free_port()
    if running:
        world.start()
    elif not socket:
        world.slack.request_url = f"http://127.0.0.1:{port}/slack/events"
    doctor = world.launch("doctor", "--live", channel, PORT=str(port))
    button = until(lambda: [each for each in world.slack.messages(channel) if each.buttons], 60)[0]
    until(lambda: world.slack.connected or not socket)
    answer_the_update_late(world.slack)
    assert world.slack.tap(ANA if running else CARL, button, "Confirm").ok
    status, output = doctor.wait(), doctor.output
    for words in (
        "accepts all",
        "posted, updated",
        "uploaded a file",
        "Stop button",
        "read its result",
        "A tap reached",
    ):
        assert words in lines(output, "ok"), output
    assert (status, "could approve nothing" in output) == ((0, False) if running else (1, True)), output
    assert "Live" not in lines(output, "failure")
    assert any(message.files for message in world.slack.messages(channel, button.thread_ts))
    assert not (world.redis.client.keys("nod:journal:*") or world.slack.statuses or button.buttons)


@pytest.mark.slow
def test_each_failure_names_its_fix(new_world):
    world = new_world(socket=True)
    world.model.script = lambda request: HttpError(400) if request.new_results else probe(request)
    world.slack.scopes.remove("files:write")
    world.slack.offers_status = False
    world.slack.intercept = lambda method, args: (
        Error("invalid_view") if method == "blocks.validate" and "Edit the call" in str(args) else None
    )
    status, output = world.nod("doctor", "--live", channel := world.channel(), "--wait", "1s")
    assert status == 1 and "broke off" not in output
    for words in (
        "the edit modal",
        "upload a file (missing_scope",
        "No tap arrived",
        "Interactivity",
        "tool's result",
    ):
        assert words in lines(output, "failure"), output
    assert "no agent session" in lines(output, "warning")
    assert not any(message.buttons for message in world.slack.messages(channel))
    assert "/invite @Nod" in world.nod("doctor", "--live", world.channel(has_bot=False))[1]
    assert "is not a channel id" in world.nod("doctor", "--live", "#ops")[1]
