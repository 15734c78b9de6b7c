"""Filling Redis with copies of a conversation that Nod itself made."""

import socket

from redis.connection import Connection

BATCH = 500


class Sample:
    def __init__(self, server, conversation, ts):
        self.server, self.client, self.conversation, self.ts = server, server.client, conversation, ts

    def renamed(self, text, number):
        """The new names are as long as the old, so this also works on commands that are already packed."""
        id, ts = f"{number:0{len(self.conversation)}x}", f"{10**9 + number}.000000"
        return text.replace(self.conversation.encode(), id.encode()).replace(self.ts.encode(), ts.encode())

    def named_in(self, text):
        return self.conversation in text or self.ts in text

    def commands(self):
        client = self.client
        for key in set(client.scan_iter("nod:*")):
            kind = client.type(key)
            if self.named_in(key):
                yield self.whole(key, kind)
                if (left := client.pttl(key)) > 0:
                    yield ["PEXPIRE", key, left]
            elif kind == "zset" and not key.startswith("nod:requests:"):  # one person's rate limit
                members = client.zrange(key, 0, -1, withscores=True)
                yield from (["ZADD", key, at, member] for member, at in members if self.named_in(member))
            elif key.startswith("nod:same:"):  # in a key of its own, as if no two were the same call
                for name, value in client.hgetall(key).items():
                    if self.named_in(name):
                        yield from (
                            ["HSET", own := f"nod:same:{self.conversation}", name, value],
                            ["EXPIRE", own, 86400],
                        )
            elif key == "nod:audit":  # Nod chains the copies itself
                records = [fields["r"] for _, fields in client.xrange(key)]
                yield from (["XADD", key, "*", "r", record] for record in records if self.named_in(record))

    def whole(self, key, kind):
        client = self.client
        match kind:
            case "string":
                return ["SET", key, client.get(key)]
            case "list":
                return ["RPUSH", key, *client.lrange(key, 0, -1)]
            case "set":
                return ["SADD", key, *client.smembers(key)]
            case "hash":
                return ["HSET", key, *(word for pair in client.hgetall(key).items() for word in pair)]
        raise AssertionError(f"cannot copy {key}, a {kind}")

    def copy(self, count):
        """Returns how many keys each copy has."""
        commands = list(self.commands())
        template = b"".join(Connection().pack_commands(commands))
        with socket.create_connection(("127.0.0.1", self.server.port), timeout=60) as connection:
            for start in range(0, count, BATCH):
                copies = b"".join(self.renamed(template, n) for n in range(start, min(start + BATCH, count)))
                connection.sendall(b"CLIENT REPLY OFF\r\n" + copies + b"CLIENT REPLY ON\r\n")
                assert connection.recv(100) == b"+OK\r\n"
        return len({command[1] for command in commands if self.named_in(command[1])})
