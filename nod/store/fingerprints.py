"""The fingerprints by which each side masks the secrets that only the other has.

A fingerprint would let a weak secret be guessed, so each is encrypted to a key that only its reader has.
"""

import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hpke import AEAD, KDF, KEM, Suite

from nod.fingerprints import Fingerprint, fingerprints_of
from nod.masking import OWN_VARIABLES, has_known_shape, learn_fingerprints, secrets_in
from nod.store import keys
from nod.store.connection import Store

SHARE_EVERY = 1
FORGET_AFTER = "600"
SUITE = Suite(KEM.X25519, KDF.HKDF_SHA256, AEAD.CHACHA20_POLY1305)
PADDED_TO = 256  # bytes, so that the size does not give a secret's length away


class Exchange:
    """One process's part: it announces a key, learns what was sealed to that, and seals its own secrets."""

    def __init__(self, store: Store, variables: Iterable[str], seed: bytes) -> None:
        self.store, self.key = store, X25519PrivateKey.from_private_bytes(seed)
        self.public = self.key.public_key().public_bytes_raw().hex()
        self.secrets = {name: found for name in (*OWN_VARIABLES, *variables) if (found := secrets_in(name))}
        self.has_received = False
        self.sent_to: set[str] = set()

    def receive(self, place: str) -> None:
        for sealed in self.store.command("HVALS", place):
            with suppress(InvalidTag):  # It is for an earlier token, and a worker will replace it.
                found = json.loads(SUITE.decrypt(bytes.fromhex(sealed.decode()), self.key))
                learn_fingerprints(Fingerprint(*each) for each in found)
                self.has_received = True

    def send(self, key: str, place: str, *then: list[str]) -> None:
        """It writes once for each key, so the newest process's values are those that stay."""
        if self.secrets and not (key in self.sent_to and self.store.command("EXISTS", place)):
            sealed = (part for name in self.secrets for part in (name, self.sealed(name, key)))
            self.store.together(["HSET", place, *sealed], *then)
            self.sent_to.add(key)

    def sealed(self, name: str, key: str) -> str:
        text = json.dumps([each for secret in self.secrets[name] for each in fingerprints_of(secret)])
        public = X25519PublicKey.from_public_bytes(bytes.fromhex(key))
        return SUITE.encrypt(text.ljust(PADDED_TO).encode(), public).hex()


class BotExchange(Exchange):
    """Its key comes from the Slack token, which every bot has and no worker keeps."""

    def __init__(self, store: Store, variables: Iterable[str], token: str) -> None:
        super().__init__(store, variables, sha256(f"nod fingerprints {token}".encode()).digest())
        self.announced = False

    def share(self) -> None:
        self.receive(keys.FINGERPRINTS)
        if not (self.announced and self.store.command("EXISTS", keys.BOT_KEY)):
            names = (name for name, found in self.secrets.items() if not all(map(has_known_shape, found)))
            self.store.command("MSET", keys.BOT_KEY, self.public, keys.BOT_SECRETS, " ".join(names))
            self.announced = True
        workers = set(map(bytes.decode, self.store.command("SMEMBERS", keys.WORKER_KEYS)))
        self.sent_to &= workers
        for key in workers:
            place = keys.fingerprints_for(key)
            self.send(key, place, ["EXPIRE", place, FORGET_AFTER])


class WorkerExchange(Exchange):
    """Workers share no secret that a key could come from, so each makes its own."""

    def __init__(self, store: Store, variables: Iterable[str], held: Collection[str]) -> None:
        """`held` names the variables that this worker began with, and so masks by itself."""
        super().__init__(store, variables, os.urandom(32))
        self.held, self.holds_all = set(held), False

    def is_ready(self, store: Store) -> bool:
        """Whether it can mask all that the bots hold. Until then, a tool's result could leak one."""
        if self.holds_all or self.has_received:
            return True
        names = store.command("GET", keys.BOT_SECRETS)
        self.holds_all = names is not None and set(names.decode().split()) <= self.held
        return self.holds_all or names is None

    def share(self) -> None:
        self.receive(keys.fingerprints_for(self.public))
        # The whole set expires, and only living workers put their keys back.
        self.store.command("SADD", keys.WORKER_KEYS, self.public)
        if self.store.command("TTL", keys.WORKER_KEYS) < 0:
            self.store.command("EXPIRE", keys.WORKER_KEYS, FORGET_AFTER)
        if key := self.store.command("GET", keys.BOT_KEY):
            self.send(key.decode(), keys.FINGERPRINTS)
