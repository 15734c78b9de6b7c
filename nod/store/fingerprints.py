"""The fingerprints of the workers' secrets, by which the bots mask those secrets too.

A fingerprint would let a weak secret be guessed, so each is encrypted to a key that only the bots have.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hpke import AEAD, KDF, KEM, Suite

from nod.fingerprints import Fingerprint, fingerprints_of
from nod.masking import learn_fingerprints, secrets_in
from nod.store import keys
from nod.store.connection import Store

SHARE_EVERY = 1
SUITE = Suite(KEM.X25519, KDF.HKDF_SHA256, AEAD.CHACHA20_POLY1305)
PADDED_TO = 256  # bytes, so that the size does not give a secret's length away


class Sender:
    """A worker's part. It writes once for each key, so the newest worker's values are those that stay."""

    def __init__(self, store: Store, variables: Iterable[str]) -> None:
        self.store, self.sent_to = store, b""
        self.secrets = {name: found for name in variables if (found := secrets_in(name))}

    def send(self) -> None:
        if not (self.secrets and (key := self.store.command("GET", keys.BOT_KEY))):
            return
        if key != self.sent_to or not self.store.command("EXISTS", keys.FINGERPRINTS):
            sealed = (part for name in self.secrets for part in (name, self.sealed(name, key)))
            self.store.command("HSET", keys.FINGERPRINTS, *sealed)
            self.sent_to = key

    def sealed(self, name: str, key: bytes) -> str:
        text = json.dumps([each for secret in self.secrets[name] for each in fingerprints_of(secret)])
        public = X25519PublicKey.from_public_bytes(bytes.fromhex(key.decode()))
        return SUITE.encrypt(text.ljust(PADDED_TO).encode(), public).hex()


class Receiver:
    """A bot's part. Its key comes from the Slack token, which every bot has and no worker keeps."""

    def __init__(self, store: Store, token: str) -> None:
        self.store, self.announced = store, False
        self.key = X25519PrivateKey.from_private_bytes(sha256(f"nod fingerprints {token}".encode()).digest())

    def receive(self) -> None:
        for sealed in self.store.command("HVALS", keys.FINGERPRINTS):
            with suppress(InvalidTag):  # It is for an earlier token, and a worker will replace it.
                found = json.loads(SUITE.decrypt(bytes.fromhex(sealed.decode()), self.key))
                learn_fingerprints(Fingerprint(*each) for each in found)
        if not (self.announced and self.store.command("EXISTS", keys.BOT_KEY)):
            self.store.command("SET", keys.BOT_KEY, self.key.public_key().public_bytes_raw().hex())
            self.announced = True
