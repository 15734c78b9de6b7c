"""Keeping secrets out of the journal, the model, Slack and the logs."""

import os
import re
import string
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from nod.errors import SetupError
from nod.fingerprints import Fingerprint, fingerprinted, fingerprints_of
from nod.spellings import Spellings
from nod.terminal import ESCAPE, UNFINISHED_ESCAPE

MARKER = "[secret]"
MARKERS = re.compile(re.escape(MARKER))
SHORTEST_SECRET = 6
SHORTEST_PART = 12  # of a secret URL; a shorter password may be a common word, such as "postgres"
SHORTEST_LINE = 16  # of a multi-line value; shorter lines, such as "}", turn up everywhere
SHORTEST_CREDENTIAL = 16  # that is masked on a guess
OWN_VARIABLES = (
    "SLACK_BOT_TOKEN",
    "SLACK_APP_TOKEN",
    "SLACK_SIGNING_SECRET",
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
)
URL_PASSWORD = re.compile(r"://[^:/]*:(.*)@|[?&]password=([^&]*)")
PASSWORD_NAME = re.compile(r"PASS(WORD|WD|PHRASE)|(^|_|DB|PG|SSH)PASS$|_PWD?$|REDISCLI_AUTH")
SECRET_NAME = re.compile(r"(TOKEN|SECRET|CREDENTIALS?|KEY(?!_ID)|PASS|_PWD|_PAT|_AUTH)(_|$)")
PATH_OR_ADDRESS = re.compile(r"(~|\.\.?|/[a-z0-9_.-]+)/.*|\w+://.*|arn:.*|[\w./@-]+\.[a-z]{2,5}(:\d+)?")
WORD = re.compile(r"([A-Z]{1,15}|[A-Z]?[a-z]{1,15}([A-Z][a-z]{2,15})*)\d{0,4}|\d{1,12}|\w{1,3}")
HOLDS_PASSWORD = re.compile(r"://[^:/]*:(?!\d+/).+@|\bpassword=|:.+@tcp\(")  # digits and a slash are a port


class Shape(NamedTuple):
    clue: str  # a character in every match: ruling one out is far quicker than a search
    pattern: re.Pattern[str]
    starts_word: bool


def shape(clue: str, pattern: str, *, starts_word: bool = False) -> Shape:
    return Shape(clue, re.compile(pattern, re.ASCII), starts_word)


KEY_LABEL = r"[A-Z0-9 +%\\]"  # a space may be escaped for a URL or a shell
KEY_START = rf"-----BEGIN{KEY_LABEL}{{1,40}}PRIVATE{KEY_LABEL}{{1,5}}KEY{KEY_LABEL}{{0,10}}-----"
KEY_CHARACTER = r"(?:[^-]|-(?!----))"
KEY_BODY = KEY_CHARACTER + "{0,16000}+"
WHOLE_KEY = rf"(?={KEY_CHARACTER}{{0,200}}?[A-Za-z0-9+/]{{16}}){KEY_BODY}-----END{KEY_LABEL}{{1,60}}-----"
LINE_BREAK = r"(?:\s|\\{1,8}[nr]|%0[AD]|&#(?:x[AD]|1[03]);)"
BASE64 = r"(?:[A-Za-z0-9+/=]|(?i:\\{1,8}(?:/|u00[23][BDF])|%[23][BDF]|&#\w{2,3};))"
TRUNCATED_KEY = rf"(?:{LINE_BREAK}{{1,20}}+{BASE64}{{16,80}}+){{1,128}}"
UNFINISHED_KEY = re.compile(
    rf"-----BEGIN{KEY_LABEL}{{0,70}}-{{0,4}}\Z|{KEY_START}{KEY_BODY}(?:-----{KEY_LABEL}{{0,70}}-{{0,4}})?\Z"
)

# Every repeat is bounded, which keeps the time linear and a stream's tail short.
# Every pattern starts with literal text, which `re` finds quickly.
REACH = 20_000  # no shape reads further than this from its start
SHAPES = (
    shape("-", r"xox[a-z](?:\.xox[a-z])?-\d[\w-]{8,512}"),
    shape("-", r"xapp-\d[\w-]{8,512}"),
    shape(
        "-",
        r"sk-(?:(?:ant|or-v1|proj)-[\w-]{16}|(?:svcacct|admin)-[\w-]{40}|[A-Za-z0-9]{20})[\w-]{0,512}",
        starts_word=True,
    ),
    shape("_", r"gh[pousr]_[A-Za-z0-9]{30,512}"),
    shape("_", r"github_pat_\w{30,512}"),
    shape("-", r"gl(?:pat|rt|dt|ptt)-[\w-]{20,512}(?:\.\w{2}\.\w{9})?"),
    shape("I", r"A[KS]IA[A-Z0-9]{16}", starts_word=True),
    shape("z", r"AIza[\w-]{35,512}"),
    shape("_", r"sk_(?:live|test)_[A-Za-z0-9]{16,512}", starts_word=True),
    shape("_", r"rk_(?:live|test)_[A-Za-z0-9]{16,512}", starts_word=True),
    shape("_", r"whsec_[A-Za-z0-9]{24,512}"),
    shape("J", r"eyJ[\w-]{8,1024}+\.ey[\w-]{4,16000}+\.[\w-]{0,2048}"),
    shape("Y", f"{KEY_START}(?:{WHOLE_KEY}|{TRUNCATED_KEY})"),
)
TOKEN_CHARACTERS = string.ascii_letters + string.digits + "_-."
# An escape or a colour code may end in a letter, and still parts two words.
WORD_BREAK = re.compile(
    r"(?:\A|[^A-Za-z0-9]|\\[nrt]|(?:\\u[0-9A-Fa-f]{2}|\\x|%(?:25)?)[0-9A-Fa-f]{2}|\[[0-9;]{0,12}[mK])\Z"
)
LOOK_BACK = 16
LAST_WORD = re.compile(r"(?<=\s)\S{1,200}\Z")

# A terminal's escapes can stand in the middle of a secret, also as JSON or a repr spells a colour.
HIDDEN = re.compile(ESCAPE.pattern + r"|\\(?:(?<![^\x1b]\\\\)\\)?(?:u001b|x1b)\[[0-9;]{0,64}[mK]")
UNFINISHED_HIDDEN = re.compile(
    UNFINISHED_ESCAPE.pattern + r"|(?<!\x1b)\\\\?(?:[ux][01b]{0,4}(?:\[[0-9;]{0,64})?)?\Z"
)
LONGEST_HIDDEN = 2100
MAX_HELD = 20 * REACH  # of a stream, however much of it is escapes

_spellings: frozenset[Spellings] = frozenset()  # replaced whole, so that readers need no lock
_fingerprints: frozenset[Fingerprint] = frozenset()  # of the secrets that only other processes have
_learning = threading.Lock()


def learn_secrets(names: Iterable[str]) -> None:
    """From now on, mask the values of these variables and of Nod's own."""
    global _spellings
    values = [secret for name in OWN_VARIABLES for secret in secrets_in(name)]
    # Slack's SDK logs a proxy's whole address when it cannot connect.
    proxies = (
        f"://{url.split('://')[-1]}" for name, url in os.environ.items() if name.upper().endswith("_PROXY")
    )
    for url in (*proxies, os.environ.get("REDIS_URL", "")):
        values += passwords_in(url, SHORTEST_SECRET)
    for name in names:
        value = os.environ.get(name, "")
        if 0 < len(value.strip()) < SHORTEST_SECRET:
            raise SetupError(
                f"{name} holds a secret, but its value has fewer than {SHORTEST_SECRET} characters, "
                "so masking it would garble ordinary text. Give it a longer value, or take it out of the config."
            )
        values += [*secrets_in(name), *passwords_in(value.strip(), SHORTEST_PART)]
    with _learning:
        _spellings = _spellings.union(map(Spellings, values))


def looks_secret(variable: str) -> bool:
    """For one that nobody called a secret. Masking a word or a name would refuse sound tools and calls."""
    name, value = variable.upper(), os.environ.get(variable, "").strip()
    if len(value) < SHORTEST_SECRET or (len(value) < SHORTEST_PART and value.isalpha() and value.islower()):
        return False
    password = PASSWORD_NAME.search(name)
    if HOLDS_PASSWORD.search(value) or (password and password.end() == len(name)):
        return True
    parts = re.split(r"[-_./:, ]", value)
    if PATH_OR_ADDRESS.fullmatch(value) or (len(parts) > 1 and all(map(WORD.fullmatch, filter(None, parts)))):
        return False
    is_credential = len(value) >= SHORTEST_CREDENTIAL and not WORD.fullmatch(value)
    return bool(password or (is_credential and SECRET_NAME.search(name)))


def whose_secret(text: str, variables: Iterable[str]) -> str:
    """Words for an error, which name the first variable that has a secret in the text."""
    for name in (*OWN_VARIABLES, *variables):
        parts = (*secrets_in(name), *passwords_in(os.environ.get(name, "").strip(), SHORTEST_PART))
        if any(any(Spellings(part).spans(text)) for part in parts):
            return f"a secret from {name}"
    return "a secret"


def secrets_in(variable: str) -> set[str]:
    """Returns its value and each long line of it, or nothing if it is too short to mask."""
    value = os.environ.get(variable, "").strip()
    lines = (line.strip() for line in value.splitlines())
    long = {line for line in lines if len(line) >= SHORTEST_LINE and not line.startswith("-----")}
    return {value, *long} if len(value) >= SHORTEST_SECRET else set()


def has_known_shape(secret: str) -> bool:
    return any(each.pattern.fullmatch(secret) for each in SHAPES)


def passwords_in(url: str, shortest: int) -> list[str]:
    """One that is too short to mask alone comes with the part of the URL round it."""
    passwords = ((found[1] or found[2], found[0]) for found in URL_PASSWORD.finditer(url))
    written = (each if len(unquote(each)) >= shortest else part for each, part in passwords if each)
    return [form for each in written for form in (each, unquote(each))]


def learn_fingerprints(fingerprints: Iterable[Fingerprint]) -> None:
    """From now on, mask these secrets too. In a stream, one that has white space can be missed."""
    global _fingerprints
    with _learning:
        known = (fingerprints_of(secret.text) for secret in _spellings)
        _fingerprints = _fingerprints.union(fingerprints).difference(*known)


def mask(text: str) -> str:
    return masked_between(text, 0, len(text), covered=0)[0]


def mask_known(text: str) -> str:
    """For text put together from masked parts. A shape could span several, and hide what stands between them."""
    return masked_between(text, 0, len(text), covered=0, shapes=())[0]


def masked_start(text: str, limit: int) -> str:
    """Mask, and then cut between words, since a worker would not recognise half of a secret that only it knows."""
    text = mask(text)
    return text if len(text) <= limit else LAST_WORD.sub("", text[:limit])


def masked_between(
    text: str, start: int, stop: int, covered: int, shapes: tuple[Shape, ...] = SHAPES
) -> tuple[str, int]:
    """A stretch of the text, masked, and where its last secret ends, which `covered` gives for the last one.

    Secrets that overlap share one marker.
    """
    parts = []
    for begin, end, starts_word in sorted(candidates(text, start, shapes)):
        if begin >= stop:
            break
        if starts_word and begin > covered and not WORD_BREAK.search(text, max(0, begin - LOOK_BACK), begin):
            continue
        if begin >= covered:
            parts += [text[max(start, covered) : begin], MARKER]
        covered = max(covered, end)
    parts.append(text[max(start, covered) : stop])
    return "".join(parts), covered


class Visible:
    """A text without its escapes, and the way back to places in the whole."""

    def __init__(self, whole: str) -> None:
        self.gaps: list[int] = []  # where in the visible text each escape stood
        self.removed = [0]  # characters, by the number of escapes passed
        self.text = HIDDEN.sub(self.remove, whole) if "\x1b" in whole or "1b[" in whole else whole

    def remove(self, escape: re.Match[str]) -> str:
        self.gaps.append(escape.start() - self.removed[-1])
        self.removed.append(self.removed[-1] + len(escape[0]))
        return ""

    def place(self, at: int) -> int:
        return at + self.removed[bisect_right(self.gaps, at)]


def candidates(text: str, start: int, shapes: tuple[Shape, ...]) -> Iterator[tuple[int, int, bool]]:
    yield from spelled_in(text, start, shapes)
    if (visible := Visible(text)).gaps:
        for begin, end, starts_word in spelled_in(visible.text, 0, shapes):
            if visible.place(begin) >= start:
                yield visible.place(begin), visible.place(end - 1) + 1, starts_word


def spelled_in(text: str, start: int, shapes: tuple[Shape, ...]) -> Iterator[tuple[int, int, bool]]:
    for marker in MARKERS.finditer(text, start):  # the marker masks to itself, even if a password is "secret"
        yield *marker.span(), False
    for secret in _spellings:
        for begin, end in secret.spans(text, start):
            yield begin, end, False
    yield from ((begin, end, False) for begin, end in fingerprinted(text, _fingerprints) if begin >= start)
    for clue, pattern, starts_word in shapes:
        found = pattern.search(text, start) if clue in text else None
        while found:
            yield found.start(), found.end(), starts_word
            found = pattern.search(text, found.start() + 1)


def mask_json(value: Any) -> Any:
    """A copy with its keys and values masked. A number that spells a secret becomes a string."""
    root = [value]
    pending: list[tuple[Any, Any]] = [(root, 0)]  # not recursive, so that no depth is too great
    while pending:
        parent, place = pending.pop()
        item = parent[place]
        if isinstance(item, dict):
            parent[place] = {mask_scalar(key): each for key, each in item.items()}
            pending += [(parent[place], key) for key in parent[place]]
        elif isinstance(item, list | tuple):
            parent[place] = list(item)
            pending += [(parent[place], index) for index in range(len(item))]
        else:
            parent[place] = mask_scalar(item)
    return root[0]


def mask_scalar(value: object) -> object:
    if isinstance(value, str):
        return mask(value)
    return MARKER if type(value) in (int, float) and holds_known_secret(str(value)) else value


def holds_secret(value: object) -> bool:
    """Whether a secret, or the marker left in place of one, is anywhere in a JSON value."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(masked := mask_scalar(item), str) and MARKER in masked:
            return True
    return False


def holds_known_secret(text: str) -> bool:
    return any(any(secret.spans(text)) for secret in _spellings) or any(fingerprinted(text, _fingerprints))


class StreamMask:
    """Masks a text that arrives in pieces, holding back only the start of a secret or of an escape."""

    def __init__(self) -> None:
        self.text = ""
        self.start = 0  # the text before this has been given out, and is kept to look back on
        self.covered = 0

    def feed(self, chunk: str) -> str:
        self.text += chunk
        unfinished = UNFINISHED_HIDDEN.search(self.text, max(0, len(self.text) - LONGEST_HIDDEN))
        visible = Visible(self.text[: unfinished.start()] if unfinished else self.text)
        stop = min(visible.place(undecided_from(visible.text)), undecided_from(self.text))
        for escape in HIDDEN.finditer(self.text, max(0, stop - LONGEST_HIDDEN), stop + LONGEST_HIDDEN):
            if escape.start() < stop < escape.end():
                stop = escape.start()
        return self.release(max(self.start, stop, len(self.text) - MAX_HELD))

    def flush(self) -> str:
        rest = self.release(len(self.text))
        self.text, self.start, self.covered = "", 0, 0
        return rest

    def release(self, stop: int) -> str:
        if stop == self.start:
            return ""
        masked, covered = masked_between(self.text, self.start, stop, self.covered)
        dropped = max(0, stop - LOOK_BACK)
        self.text, self.start, self.covered = self.text[dropped:], stop - dropped, covered - dropped
        return masked


def undecided_from(text: str) -> int:
    """The first place where more text could still make a secret, or lengthen one."""
    window = max(0, len(text) - REACH)
    first = window + len(text[window:].rstrip(TOKEN_CHARACTERS))
    if "-----BEGIN" in text[window:] and (key := UNFINISHED_KEY.search(text, window)):
        first = min(first, key.start())
    if (at := text.rfind("[", -len(MARKER))) >= 0 and MARKER[:-1].startswith(text[at:]):
        first = min(first, at)
    if _fingerprints:  # Their text is not known, so any word that has not ended could be the start of one.
        first = min(first, max(window, *(text.rfind(space, window) + 1 for space in string.whitespace)))
    return min([first, *(secret.unfinished_from(text) for secret in _spellings)])
