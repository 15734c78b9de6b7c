import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from nod_demo.seed import CHANNEL_ID

NOD = Path(sys.executable).with_name("nod")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PHONE = {"width": 360, "height": 740}
# The demo must ignore these. Were it to use them, it could not start.
DOT_ENV = "REDIS_URL=not-a-url\nSLACK_API_URL=not-a-url\n"


@contextmanager
def running_demo(nod, deploy_seconds="0"):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".env").write_text(DOT_ENV)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "NOD_DEMO_DEPLOY_SECONDS": deploy_seconds,
            "REDIS_URL": "not-a-url",
            "SLACK_API_URL": "nor-this",
        }
        argv = [nod, "demo", "--port", "0"]
        with subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as demo:
            try:
                urls = (found[1] for line in demo.stdout if (found := re.match(r"Open (http://\S+)", line)))
                url = next(urls, None)
                assert url, "the demo ended before it printed its URL"
                yield url
            finally:
                demo.terminate()
                demo.communicate(timeout=30)
        assert demo.returncode == 0


@contextmanager
def browser_page(url, viewport=PHONE, **options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport=viewport, **options)
        expect.set_options(timeout=15_000)
        page.goto(url)
        yield page
        browser.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def become(page, name):
    page.locator("#people").get_by_text(name, exact=True).click()


def pids_in_answer(page, pattern):
    answer = page.locator(".markdown").filter(has_text=re.compile(pattern))
    expect(answer).to_have_count(1)
    return [int(pid) for pid in re.search(pattern, answer.inner_text()).groups()]


def scrolls_sideways(page):
    return page.evaluate(
        "[document.documentElement, document.querySelector('#scroller')]"
        ".some(node => node.scrollWidth > node.clientWidth)"
    )


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def ask_about_the_alert(page):
    button(page, "# ops").click()
    thread = page.locator(".thread").first
    expect(thread.locator(".attachment")).to_contain_text("HighLatency")
    button(page, "what is this?").click()
    expect(thread.locator(".markdown").last).to_contain_text(re.compile(r"Monitor raised .* api .* over 2 s"))
    [pid] = pids_in_answer(page, r"I checked: api is running as pid (\d+)")
    expect(button(page, "Stop")).to_have_count(0)
    return pid


def change_a_setting_with_two_approvers(page, pid):
    become(page, "Cleo")
    page.locator("#replying").click()
    button(page, "turn on debug logging").click()
    card = page.locator("article").filter(has_text='+log_level = "debug"')
    expect(card).to_contain_text('-log_level = "info"')
    become(page, "Ada")
    for part in (card.locator(".header"), button(page, "Approve")):
        expect(part).to_be_in_viewport()
    button(page, "Approve").click()
    expect(card).to_contain_text("1 of 2")

    become(page, "Ben")
    button(page, "Home").click()
    home = page.locator("#home")
    expect(home).to_contain_text("set_log_level")
    assert not scrolls_sideways(page)
    home.locator(f"a[href*={CHANNEL_ID}]").first.click()
    button(page, "Approve").click()
    assert pids_in_answer(page, r"\(pid (\d+)\) now logs at level debug") == [pid]

    button(page, "Home").click()
    expect(home).not_to_be_empty()
    expect(home).not_to_contain_text("set_log_level")


def ask_approve_and_get_the_answer(nod):
    with running_demo(nod) as url, browser_page(url) as page:
        expect(page.locator("#notice")).to_contain_text("Scripted model")
        become(page, "Cleo")
        old_pid = ask_about_the_alert(page)
        button(page, "is the api running?").click()
        assert pids_in_answer(page, r"^api is running as pid (\d+), up") == [old_pid]

        composer = page.get_by_label("Message")
        composer.fill("@Nod restart the api <b>now</b>")
        composer.press("Enter")
        composer.fill("half a thought")
        expect(button(page, "Approve")).to_be_visible()
        expect(page.get_by_text("@Nod restart the api <b>now</b>")).to_be_visible()
        expect(composer).to_have_value(re.compile("^(@Nod )?half a thought$"))  # the mention may come first
        assert not scrolls_sideways(page)

        button(page, "Approve").click()
        expect(page.get_by_text("You are not an approver").last).to_be_in_viewport()
        button(page, "OK").click()
        expect(page.locator("article.private")).to_have_count(1)
        assert is_running(old_pid)

        become(page, "Ada")
        expect(page.locator("article.private")).to_have_count(0)
        button(page, "Approve").click()
        [new_pid] = pids_in_answer(page, rf"pid {old_pid} is now pid (\d+)\.")
        assert is_running(new_pid) and not is_running(old_pid)
        expect(button(page, "Approve")).to_have_count(0)
        assert not scrolls_sideways(page)

        change_a_setting_with_two_approvers(page, new_pid)

        assert page.request.get(url, headers={"Host": "example.test"}).status == 403
        assert page.request.post(f"{url}/demo/say", headers={"Origin": "http://example.test"}).status == 403
    assert not is_running(new_pid)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_demo_acts_on_a_real_process_once_the_approvers_agree():
    ask_approve_and_get_the_answer(NOD)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_an_alert_is_fixed_with_no_words_and_one_tap_and_can_be_played_again():
    with running_demo(NOD) as url, browser_page(url) as page:

        def proposal(number):
            thread = page.locator(".thread").nth(number)
            expect(thread).to_contain_text("HighErrorRate")
            expect(thread).to_contain_text("Errors rose from 0% to 4.2%.")
            expect(thread).to_contain_text("Cause (high confidence): v3 on nodes 1 and 2")
            expect(thread).to_contain_text("Step 2: deploy node: 2, release: v3")
            expect(thread.get_by_alt_text("api: failed requests")).not_to_have_js_property("naturalWidth", 0)
            expect(thread.get_by_text("HighErrorRate").first).to_be_in_viewport()
            expect(thread.get_by_alt_text("api: failed requests")).to_be_in_viewport(ratio=0.9)
            button(page, "↓ A card waits below").click()
            expect(button(thread, "Approve")).to_be_in_viewport()
            assert not scrolls_sideways(page)
            return thread

        first = proposal(0)
        button(first, "Approve").click()
        expect(first).to_contain_text("Done. The change is verified")
        expect(first.get_by_text("The alert has resolved")).to_be_in_viewport()

        button(page, "🔥 break the api again").click()
        unanswered = proposal(1)
        button(page, "🔥 break the api again").click()
        proposal(2)
        expect(unanswered).to_contain_text("The alert has resolved")
        expect(button(page, "Approve")).to_have_count(1)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_a_fix_takes_the_model_and_a_tap_then_a_runbook_and_a_tap_then_no_tap():
    with running_demo(NOD) as url, browser_page(url) as page:

        def break_one_node(times):
            button(page, "🔥 break one node").click()
            return page.locator(".thread").filter(has_text="NodeFailing").nth(times - 1)

        first = page.locator(".thread").first
        expect(first).to_contain_text("v3 on nodes 1 and 2")
        button(first, "Approve").click()
        expect(first).to_contain_text("The alert has resolved", timeout=30_000)

        expect(page.locator("#guide")).to_be_in_viewport()
        second = break_one_node(1)
        expect(second).to_contain_text("has no earlier run")
        button(second, "Approve").click()
        expect(second).to_contain_text("has run, with no model. The change is verified")
        expect(page.get_by_text("roll_back_node has earned trust")).to_be_visible()

        third = break_one_node(2)
        for words in (
            "with no card",
            "Fixed this 1 of 1 time",
            "has run, with no model. The change is verified",
        ):
            expect(third).to_contain_text(words)
        expect(button(page, "Approve")).to_have_count(0)
        button(third, "Undo").click()
        expect(page.get_by_text("roll_back_node is no longer trusted")).to_be_visible()
        expect(button(third, "Approve")).to_be_visible()

        denied = break_one_node(3)
        button(denied, "Deny").click()
        expect(denied).to_contain_text("v3 on node 7")
        expect(denied).to_contain_text("Ask me to fix the api")


def choose(page, action):
    page.get_by_label("More actions").last.click()
    page.locator(".menu").last.get_by_text(action, exact=True).click()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_the_rarer_actions_and_a_reload():
    with running_demo(NOD) as url, browser_page(url) as page:
        become(page, "Ben")
        button(page, "# ops").click()
        page.reload()
        expect(page.locator("#people [aria-pressed=true]")).to_contain_text("Ben")

        button(page, "restart the api").click()
        for width in (320, 360):
            page.set_viewport_size(PHONE | {"width": width})
            page.get_by_label("More actions").last.click()
            expect(page.locator(".menu").last).to_be_in_viewport(ratio=1)
            page.keyboard.press("Escape")
            expect(page.locator(".menu").last).to_be_hidden()
        choose(page, "Deny with note")
        expect(page.locator("#modal-submit")).to_have_class("button danger")
        button(page, "Close").click()
        choose(page, "Stop")
        expect(page.get_by_text("Withdrawn. It did not run.")).to_be_visible()
        button(page, "Reply in thread").last.click()
        send(page, "@Nod turn on debug logging")

        choose(page, "Edit")
        page.locator("dialog select").last.select_option("info")
        button(page, "Submit").click()
        expect(page.get_by_text("had not seen this preview")).to_be_visible()
        button(page, "Approve").click()
        become(page, "Ada")
        button(page, "Approve").click()
        expect(page.locator(".markdown").last).to_have_text(re.compile(r"^api .* now logs at level info"))

        send(page, "@Nod is the api running?")
        expect(page.locator(".thread").last).to_contain_text(
            re.compile("restart the api.*is running as pid", re.S)
        )
        expect(page.get_by_label("Message")).to_have_value("@Nod ")


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_a_denial_has_a_way_on_and_a_plan_can_be_followed_and_stopped():
    with running_demo(NOD, deploy_seconds="") as url, browser_page(url) as page:
        button(page, "Deny").click()
        expect(page.get_by_text("Ask me to fix the api")).to_be_in_viewport()
        button(page, "fix the api").click()
        button(page, "Approve").click()
        expect(page.get_by_text("The plan succeeded")).to_be_visible(timeout=30_000)

        button(page, "roll out v2").click()
        button(page, "Approve").click()
        thread = page.locator(".thread").last
        expect(thread).to_contain_text(re.compile(r"[Ss]tep [234] of"))
        button(thread, "Stop").first.click()
        expect(thread).to_contain_text("Still in effect")


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_each_link_from_home_leads_to_its_own_card():
    with running_demo(NOD) as url, browser_page(url) as page:
        expect(button(page, "Approve")).to_have_count(1)
        for count, request in enumerate(["roll out v2", "/nod run deploy node=7 release=v3"], 2):
            send(page, request if request.startswith("/") else f"@Nod {request}")
            expect(button(page, "Approve")).to_have_count(count)
        for number in range(4):  # The incident has a link too.
            button(page, "Home").click()
            links = page.locator("#home a[href*=archives]")
            expect(links).to_have_count(4)
            digits = re.search(r"/p(\d+)", links.nth(number).get_attribute("href"))[1]
            links.nth(number).click()
            linked = f'article[data-ts="{digits[:-6]}.{digits[-6:]}"]'
            expect(page.locator(f"{linked} header")).to_be_in_viewport()
            for other in button(page.locator(f"article:not({linked})"), "Approve").all():
                expect(other).not_to_be_in_viewport()


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
def test_forget_and_cancel_remove_the_row_that_was_tapped():
    with running_demo(NOD) as url, browser_page(url) as page:
        button(page, "# ops").click()
        schedule = "schedule_request cron=@daily timezone=UTC prompt="
        for call, listing, label in (
            ("remember text=", "memory", "Forget"),
            (schedule, "schedules", "Cancel"),
        ):
            for word in ("first", "second"):
                send(page, f"/nod run {call}{word}-{listing}")
                card = page.locator("article:has(.header)").filter(has_text=f"{word}-{listing}")
                button(card, "Approve").click()
                expect(card).to_contain_text("succeeded")
            send(page, f"/nod {listing}")
            expect(button(page, label)).to_have_count(2)
            button(page, label).last.click()
            button(page, "OK").click()
            expect(page.locator("dialog")).to_be_hidden()
            lists = page.locator("article.private").filter(has=button(page, label))
            before = lists.count()
            send(page, f"/nod {listing}")
            expect(lists).to_have_count(before + 1)
            expect(lists.last).to_contain_text(f"first-{listing}")
            expect(lists.last).not_to_contain_text(f"second-{listing}")
