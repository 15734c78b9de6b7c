"""What people do with the tool of rollouts.py, and with a plan that is on hold."""

from tests.chaos.people import keep_tapping
from tests.harness.world import BEN, calls

CONFIG = """
tools.functions = ["ops.py", "rollouts.py"]

[[rules]]
tool = "roll"
when = 'args.to == "late"'
action = "allow"
start_within = "2s"
expires = "2s"

[[rules]]
tool = "roll"
when = 'args.name.endsWith("-free")'
action = "allow"
"""
UNDO = "roll a-v1"


def roll(to):
    return lambda tag: [calls(("roll", {"name": f"{tag}a", "to": to}))]


def by_hand(version):
    """Someone changes the target outside Nod."""

    def step(case):
        (new := case.world.folder / f"new-{case.thread.tag}").write_text(version)
        new.replace(case.world.folder / f"version-{case.thread.tag}a")

    return step


def read_hold(case):
    case.world.wait(lambda: any("Try again" in post.buttons for post in case.posts) or case.answered)


def choose_undo(case):
    case.note_approval(UNDO)
    keep_tapping(BEN, "Undo")(case)
