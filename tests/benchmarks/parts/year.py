"""Redis's memory over a year of requests and alerts, with retention and archiving."""

import itertools
import re
import time
from collections import Counter, defaultdict
from types import SimpleNamespace

from nod.audit.chain import time_of
from nod.conversation.turns import Prompt
from nod.store import blobs, journal, keys
from nod.store.archiving import archive
from nod.store.audit import extend_chain, verify
from nod.store.connection import Store
from nod.store.retention import retire
from tests.benchmarks.copies import Sample
from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.model import Plan
from tests.benchmarks.parts.alerts import CHANNEL, TRIGGER
from tests.benchmarks.parts.waiting import ask
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until

DAY, RETENTION, ARCHIVE_AFTER = 86400, 30, 7
SCALE = 20
REQUESTS, ALERTS = 200 // SCALE, 20 // SCALE
SETTLED = 119  # days: past the longest lifetime of a key, and on the same weekday as day 364
FAMILIES = {
    "Journals": "journal",
    "Audit trail": "audit",
    "Delivery records": "delivery",
    "Indexes: threads, owned keys, due, removed": "thread belongings due removed waiting grants",
    "Search history": "history",
    "Prompts and their users": "prompt prompt-users prompts-of",
    "Alerts and episodes": "incident episodes",
    "Sightings": "same lock",
    "Seen keys": "seen",
}
FAMILY_OF = {word: name for name, words in FAMILIES.items() for word in words.split()}
SHARED = ("nod:due:", "nod:history:")
NOT_COPIED = (
    "nod:audit",
    "nod:prompt",
    "nod:alive",
    "nod:pulse",
    "nod:hearing",
    "nod:totals",
    "nod:format",
    "nod:slack-app",
    "nod:bot-key",
    "nod:bot-secrets",
    "nod:worker-keys",
    "nod:fingerprints",
    "nod:changes",  # These two are trimmed at each write, so they stay small.
    "nod:latest-calls",
)


class Original:
    """All that one request or alert left in a Redis that held nothing else."""

    def __init__(self, nod):
        nod.rest()
        client = nod.redis.client
        [self.id] = [key.rpartition(":")[2] for key in client.keys(keys.journal("*"))]
        self.ts = client.keys(keys.thread("*", "*"))[0].rpartition(":")[2]
        self.prompt = Prompt.model_validate_json(client.get(*client.keys(keys.prompt("*"))))
        self.records = [fields["r"] for _, fields in client.xrange(keys.AUDIT)]
        self.indexes, self.keys = [], []
        sample = Sample(nod.redis, self.id, self.ts)
        for key in client.keys("nod:*"):
            if key.startswith(SHARED):
                self.indexes.append(key)
            elif not key.startswith((*NOT_COPIED, "nod:requests:")):
                self.keys.append((sample.whole(key, client.type(key)), client.ttl(key)))
        client.delete(*(key for key in client.keys("nod:*") if key not in (keys.FORMAT, keys.SLACK_APP)))
        # Each copy is another alert, call and delivery, which is the most that they can take.
        self.names = {self.id} | {
            command[1].split(":", 3 if "pages" in command[1] else 2)[-1]
            for command, _ in self.keys
            if command[1].startswith(("nod:seen:", "nod:same:", "nod:incident:", "nod:episodes:"))
        }
        self.pattern = re.compile("|".join(map(re.escape, sorted(self.names, key=len, reverse=True))))

    def renamed(self, text, number):
        text = self.pattern.sub(lambda found: f"{found[0][:-8]}{number:08x}", text)
        return text.replace(self.ts, f"{10**9 + number}.000000")


def originals(nod):
    nod.slack.add_channel(CHANNEL, "alerts", members=[])
    nod.wait_for("answer", [nod.send(nod.mention(Plan(calls=5)))])
    plain = Original(nod)
    nod.approve(ask(nod, Plan(calls=5, gated=True)))
    gated = Original(nod)
    name = str(Plan(calls=5))
    deliver(nod, group(name))
    until(lambda: any("Finished plan" in message.text for message in nod.slack.messages(CHANNEL)), 60)
    deliver(nod, group(name, status="resolved"))
    return plain, gated, Original(nod)


class Year:
    def __init__(self, store, folder):
        self.store, self.client, self.folder = store, store.redis, folder
        self.began, self.numbers = time.time(), itertools.count(1)
        self.expiring = defaultdict(list)

    def add(self, original, day):
        number, now = next(self.numbers), self.began + day * DAY
        id = original.renamed(original.id, number)
        with self.client.pipeline(transaction=False) as batch:
            for command, lifetime in original.keys:
                verb, key, *words = (original.renamed(word, number) for word in command)
                if key == keys.journal(id):
                    words = [re.sub(r'"at":[\d.]+', f'"at":{now}', word, count=1) for word in words]
                batch.execute_command(verb, key, *words)
                if lifetime > 0:
                    self.expiring[day + lifetime // DAY + 1].append(key)
            for index in original.indexes:
                batch.zadd(index, {id: now + RETENTION * DAY * index.startswith("nod:due:")})
            for record in original.records:
                batch.xadd(keys.AUDIT, {"r": original.renamed(record, number)}, f"{int(now * 1000)}-*")
            batch.execute()
        system = f"{original.prompt.system} Week {day // 7}."
        blobs.save_prompt(self.store, id, original.prompt.model_copy(update={"system": system}))

    def end(self, day):
        store, now = self.store, self.began + day * DAY + 1
        if expired := self.expiring.pop(day, None):
            self.client.delete(*expired)
        # Redis stamps these with its own clock, so a day passes for them by moving them back.
        if removed := self.client.zrange(keys.REMOVED, 0, -1, withscores=True):
            self.client.zadd(keys.REMOVED, {id: at - DAY for id, at in removed})
        for id in map(bytes.decode, self.client.zrangebyscore(keys.due("worker"), 0, now)):
            held = SimpleNamespace(store=store, id=id, now=now, state=journal.read(store, id).state)
            assert retire(held, RETENTION * DAY) is None
        extend_chain(store)
        self.archive = archive(store, self.folder, time_of(b"%d-0" % ((now - ARCHIVE_AFTER * DAY) * 1000)))

    def sizes(self):
        """In MB at full traffic. Prompts do not grow with the traffic."""
        names, sizes = [key.decode() for key in self.client.scan_iter("nod:*", count=1000)], Counter()
        with self.client.pipeline(transaction=False) as batch:
            for key in names:
                batch.memory_usage(key, samples=0)
            for key, size in zip(names, batch.execute(), strict=True):
                word = key.split(":")[1]
                sizes[FAMILY_OF.get(word, "Other keys")] += size * (1 if word == "prompt" else SCALE) / 1e6
        return sizes


def measure(model, quick):
    days = SETTLED + 14 if quick else 364
    with installed(model, config=TRIGGER, env={"PAGES_SECRET": SECRET}) as nod:
        plain, gated, alert = originals(nod)
        for process in nod.processes:
            process.kill()
        nod.redis.client.config_set("appendonly", "no")
        nod.redis.client.flushall()
        year, readings = Year(Store(nod.redis.url), nod.folder / "archive"), {}
        for day in range(days + 1):
            for original in [plain, gated] * (REQUESTS // 2) + [alert] * ALERTS:
                year.add(original, day)
            year.end(day)
            if day in (SETTLED, days):
                readings[day] = year.sizes()
        report = verify(year.store)
        daily = REQUESTS // 2 * len(plain.records + gated.records) + ALERTS * len(alert.records)
        assert (report.fault, report.intact) == ("", daily * (days + 1)), report
        on_disk = sum(path.stat().st_size for path in year.folder.iterdir())
    early, late = readings[SETTLED], readings[days]
    growth = {name: round((late[name] / early[name] - 1) * 100, 1) for name in late}
    return {
        "figures": [
            *(figure(name, size, "MB") for name, size in late.most_common()),
            figure(f"All keys on day {SETTLED}", early.total(), "MB"),
            figure(f"All keys on day {days}", late.total(), "MB"),
            figure("The most that any row grew between them", max(growth.values()), "%", "at most", 5),
            figure("Audit records archived", year.archive.records * SCALE),
            figure("Their files (copies compress unusually well)", on_disk * SCALE / 1e6, "MB"),
        ],
        "growth": growth,
    }
