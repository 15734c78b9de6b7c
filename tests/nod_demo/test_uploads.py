import httpx
import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from nod_demo.page.app import Page
from nod_demo.page.view import view
from nod_demo.slack import Slack


def test_an_upload_shows_once_in_its_thread_and_downloads_from_the_page():
    with Slack() as slack:
        slack.add_channel("C1", "ops", members=[slack.add_user("U1", "Ada")])
        slack.fallback = Page(slack, [], None)
        client = WebClient(slack.bot_token, base_url=f"{slack.url}/api/")
        root = client.chat_postMessage(channel="C1", text="hello")["ts"]

        client.files_upload_v2(channel="C1", thread_ts=root, filename="<log>.txt", content=b"\xff whole")

        [file] = slack.messages("C1", root)[1].files
        assert (file.name, file.content) == ("<log>.txt", b"\xff whole")
        with pytest.raises(SlackApiError):
            client.files_completeUploadExternal(files=[{"id": file.id}], channel_id="C1", thread_ts=root)
        [_, shared] = client.conversations_replies(channel="C1", ts=root)["messages"]
        assert (shared["bot_id"], shared["files"][0]["id"]) == (slack.bot_id, file.id)
        html = view(slack, "U1", "C1")["threads"][0][1]["html"]
        assert f'href="/demo/files/{file.id}" download="&lt;log&gt;.txt"' in html
        assert httpx.get(f"{slack.url}/demo/files/{file.id}").content == file.content
        assert not slack.rejected
