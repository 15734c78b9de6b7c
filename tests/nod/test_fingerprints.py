import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest

from nod import masking
from nod.fingerprints import fingerprints_of

ESCAPES = [
    str,
    json.dumps,
    repr,
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(quote(text)),
    shlex.quote,
]


@pytest.fixture
def learn(monkeypatch):
    monkeypatch.setattr(masking, "_fingerprints", frozenset())
    return lambda secret: masking.learn_fingerprints(fingerprints_of(secret))


@pytest.mark.parametrize("secret", ["Zq7/Xw+9Kp=", "Zq7 <Xw> & 'K9p\"", "Zq7éXw\n9Kp", "Zq7Xw9"])
def test_a_secret_is_found_by_its_fingerprint_however_it_is_escaped(learn, secret):
    learn(secret)
    for escape in ESCAPES:
        masked = masking.mask(escape(f"before={secret}after"))
        assert masked.count("[secret]") == 1 and "before" in masked and "after" in masked
        assert not {*"ZqXwKp79"} & {*html.unescape(masked)}, masked
    assert masking.mask("Zq7Xw8Kp, Zq7") == "Zq7Xw8Kp, Zq7"


def test_a_secret_with_few_letters_is_found_only_as_it_is(learn):
    learn("!a@$$t#")
    learn("804716")
    assert masking.mask("at !a@$$t#") == "at [secret]"
    assert masking.mask_json({"pin": 804716}) == {"pin": "[secret]"}
