"""A sample of stored data. `python -m tests.format.sample` has the product write one.

A released version's sample is never written again: a new format gets a new file.
"""

import json
import tempfile
from pathlib import Path

from bot.demo.model import Call, Say
from tests.harness.world import World, calls, report
from workers.journal.events import FORMAT_VERSION

CONFIG = 'approvals.expires = "36500d"\n'
# Each conversation is left waiting for approval. What its thread shows once that is given:
CONVERSATIONS = {
    "Results: restarted api": [
        calls(("get_status", "api")),
        Say("It hangs.", [Call("restart", {"name": "api", "note": "é ✓"})], thinking="a restart should do"),
        report,
    ],
    "restarted worker": [
        calls(("python", {"code": "print(get_status(name='worker'))\nrestart(name='worker')"})),
        report,
    ],
}


def path(version):
    return Path(__file__).with_name(f"version-{version}.json")


def commands_that_restore(client, key):
    match client.type(key):
        case "string":
            return [["SET", key, client.get(key)]]
        case "list":
            return [["RPUSH", key, item] for item in client.lrange(key, 0, -1)]
        case "hash":
            return [["HSET", key, *pair] for pair in client.hgetall(key).items()]
        case "set":
            return [["SADD", key, member] for member in client.smembers(key)]
        case "zset":
            return [
                ["ZADD", key, score, member] for member, score in client.zrange(key, 0, -1, withscores=True)
            ]
        case "stream":
            entries = client.xrange(key)
            return [
                ["XADD", key, id, *(each for pair in row.items() for each in pair)] for id, row in entries
            ]


def write():
    with tempfile.TemporaryDirectory() as folder, World(folder, CONFIG) as world:
        world.start()
        threads = [world.ask(*replies) for replies in CONVERSATIONS.values()]
        for thread in threads:
            thread.card()
        world.settle()
        client = world.redis.client
        lasting = [
            key for key in sorted(client.keys("nod:*")) if client.ttl(key) < 0 and key != "nod:audit:chain"
        ]
        fields = ("channel", "ts", "user", "text", "thread_ts", "bot_id", "blocks")
        sample = {
            "redis": [command for key in lasting for command in commands_that_restore(client, key)],
            "slack": [
                {field: getattr(message, field) for field in fields}
                for thread in threads
                for message in world.slack.messages(thread.channel)
            ],
        }
    path(FORMAT_VERSION).write_text(json.dumps(sample, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    write()
