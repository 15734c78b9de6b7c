"""`nod doctor --live`: the real path through Slack. It leaves one thread behind, and stores nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import httpx

from bot.slack import probe
from bot.slack.api import CURABLE, SlackRejected
from bot.slack.delivery.sender import marks, send_bytes
from bot.slack.delivery.session import set_status
from bot.slack.directory import Directory
from bot.slack.listeners import bolt_app
from bot.slack.views.blocks import markup
from nod.config.environment import Environment
from nod.config.schema import Config
from nod.data import Json
from nod.errors import NotServed, SetupError
from nod_cli.doctor.report import Finding, Findings, failure, ok, warning
from nod_cli.doctor.samples import samples

LOOK_EVERY = 1.5  # Slack allows 50 readings of a thread in a minute
MARK = "nod:doctor"  # No trigger of any Nod takes a message with such a mark for an alert.
INVALID = ("invalid_blocks", "invalid_message", "invalid_view")
FIXES = CURABLE | {
    "not_in_channel": "Type /invite @Nod in that channel.",
    "channel_not_found": "Correct the channel's id, and type /invite @Nod there.",
    "is_archived": "Name a channel that is not archived.",
    "restricted_action": "Let apps post in that channel, or name another.",
    "file_uploads_disabled": "Ask the workspace's administrators to allow uploads.",
}
NO_SOCKET_TAP = (
    "If you tapped, turn on Socket Mode and Interactivity in the app's settings, see that both tokens are of one app, "
    "and stop any other installation that uses it."
)
NO_HTTP_TAP = (
    "If you tapped, see that the Request URL under Interactivity leads to /slack/events on this installation, "
    "and that SLACK_SIGNING_SECRET is this app's."
)


@contextmanager
def trying(what: str) -> Iterator[None]:
    try:
        yield
    except SlackRejected as refusal:
        fix = FIXES.get(
            refusal.code, "Look that up in Slack's list of errors, or ask the workspace's administrators."
        )
        raise SetupError(f"Slack would not let Nod {what} ({refusal}). {fix}") from None


def check_samples(directory: Directory) -> Findings:
    """Slack validates them without showing them to anyone."""
    drawn, refused = list(samples(directory.identity.user)), 0
    for name, payload in drawn:
        with trying("validate its cards"):
            try:
                directory.slack.call(
                    "blocks.validate", **{"view" if "type" in payload else "message": payload}
                )
            except SlackRejected as refusal:
                if refusal.code not in INVALID:
                    raise
                refused += 1
                yield failure(
                    f"Slack refuses a sample of {name} ({refusal}). Upgrade Nod, or report this line."
                )
    if not refused:
        yield ok(f"Slack accepts all {len(drawn)} samples of Nod's messages, cards and modals.")


class Thread:
    """The thread in which the check is made."""

    def __init__(self, directory: Directory, channel: str) -> None:
        self.directory, self.slack, self.channel = directory, directory.slack, channel
        self.root: str | None = None
        self.root = self._post([markup("`nod doctor` is checking this installation, in this thread.")])

    def check_messages(self) -> Findings:
        ts = self._post([{"type": "markdown", "text": "Nod can **post** in a thread."}])
        self._update(ts, "Nod can post in a thread, and update a message.")
        if MARK not in marks(self._read(ts)):
            raise SetupError(
                "Slack does not give back what Nod posted. Check that SLACK_API_URL is Slack's own."
            )
        with trying("delete its own message"):
            self.slack.call("chat.delete", channel=self.channel, ts=ts)
        yield ok(f"Nod posted, updated, read back and deleted a message in {self.channel}.")

    def check_upload(self) -> Findings:
        content = b"Nod can upload a file.\n"
        with trying("upload a file"):
            slot = self.slack.call("files.getUploadURLExternal", filename="check.txt", length=len(content))
            try:
                send_bytes(slot["upload_url"], content)
            except httpx.HTTPError as error:
                host = httpx.URL(slot["upload_url"]).host
                raise SetupError(
                    f"A file did not reach {host} ({type(error).__name__}). Allow that host in your proxy or firewall."
                ) from None
            files = [{"id": slot["file_id"], "title": "A check of uploads"}]
            self.slack.call(
                "files.completeUploadExternal", files=files, channel_id=self.channel, thread_ts=self.root
            )
        yield ok("Nod uploaded a file.")

    def check_session(self) -> Findings:
        try:
            set_status(self.slack, self.channel, str(self.root), "processing")
            set_status(self.slack, self.channel, str(self.root), "active")
            yield ok("Nod can show its status, and Slack's own Stop button.")
        except SlackRejected as refusal:
            yield warning(
                f"Slack gives Nod no agent session ({refusal.code}), so runs show only the progress message. "
                "To change that, update the app from the manifest, and reinstall it."
            )

    def check_tap(self, config: Config, environment: Environment, bot_runs: bool, wait: float) -> Findings:
        """A running bot gets the tap. A second connection beside it would take events away from it."""
        app = bolt_app(environment, self.directory.identity)
        with nullcontext() if bot_runs else probe.in_place_of_a_bot(app, environment):
            ts, user = self._post(probe.probe_blocks()), ""
            try:
                yield Finding(
                    "waiting", f"Tap Confirm within {wait:g} s: {self.directory.link(self.channel, ts)}"
                )
                deadline = time.monotonic() + wait
                while not (user := probe.tapped_by(self._read(ts))) and time.monotonic() < deadline:
                    time.sleep(LOOK_EVERY)
                if (
                    user and not bot_runs
                ):  # The message shows the tap before this process has acknowledged it.
                    time.sleep(LOOK_EVERY)
            finally:
                if not user:
                    with suppress(SetupError):
                        self._update(ts, "No tap reached Nod in time.")
        if not user:
            fix = NO_SOCKET_TAP if environment.slack_app_token else NO_HTTP_TAP
            yield failure(
                f"No tap arrived within {wait:g} s. {fix}{' Restart a bot of an older release.' * bot_runs}"
            )
            return
        yield ok(
            f"A tap reached {'the running bot' if bot_runs else 'this command, since no bot is running'}."
        )
        with suppress(NotServed):
            if self.directory.verify(user, config.approvers).among(config.approvers):
                return
        yield warning(
            f"{user} tapped, but could approve nothing now. If they should, name them under [approvals]."
        )

    def _post(self, blocks: list[Json]) -> str:
        more: Any = {"metadata": {"event_type": "nod_message", "event_payload": {"key": MARK}}}
        with trying(f"post in {self.channel}"):
            reply = self.slack.call(
                "chat.postMessage",
                channel=self.channel,
                thread_ts=self.root,
                text="A check of Nod",
                blocks=blocks,
                **more,
            )
        return str(reply["ts"])

    def _update(self, ts: str, text: str) -> None:
        blocks = [markup(text) | {"block_id": MARK}]
        with trying("update its own message"):
            self.slack.call("chat.update", channel=self.channel, ts=ts, text=text, blocks=blocks)

    def _read(self, ts: str) -> Json:
        with trying("read a thread"):
            found = self.slack.pages("conversations.replies", "messages", channel=self.channel, ts=self.root)
            return next((message for message in found if message["ts"] == ts), {})
