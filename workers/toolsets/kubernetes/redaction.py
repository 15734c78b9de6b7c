"""Hides what may be a secret in an object, a message or a log, before anything else sees it.

Settings (variables, arguments, annotations, a ConfigMap's data) are shown only where both the name and the value
look harmless. In prose, which must stay readable, only what is labelled as a secret or known to be one is hidden.
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any

from nod.data import Json
from nod.masking import MARKER, SHORTEST_SECRET, mask
from workers.toolsets.kubernetes.kinds import at

SECRET_NAME = re.compile(
    r"pass(?!ive|thr)|pwd|secret|token|cred|auth(?!or(?!iz))|private|cookie|session|salt|pepper|signature|dsn"
    r"|licen[sc]e|webhook|bearer|seed|keys?(?![a-z])|(?<![a-z])(?:pw|pin|psk|sk)(?![a-z])",
    re.IGNORECASE,
)
# These fields of Kubernetes' own say where a secret is, and do not hold it.
REFERENCE = re.compile(
    r"key|keys|\w*(?:topologyKey|LabelKeys|Names?|Namespace|Refs?|Path|Affinity|Policy)|topologyKey"
)
SETTINGS = re.compile(
    r"(?i)(?:annotations|(?<!meta)data|values|parameters|config|env|vars|args|command|options)$"
)
LEFT_OUT = {"managedFields", "kubectl.kubernetes.io/last-applied-configuration"}

VALUE = r"""(?:\\?"[^"\n]*"|'[^'\n]*'|(?:(?:Bearer|Basic) +)?[^\s"']+)"""
SECRET_LABEL = (
    r"pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private)[_-]?key"
)
NAMES_SECRET = re.compile(rf"(?:{SECRET_LABEL}|key|dsn)$", re.IGNORECASE)
VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")  # as Kubernetes or a shell refers to one
LABELLED = re.compile(rf"""((?:{SECRET_LABEL})(?:\\?["'])? ?[:=] ?){VALUE}""", re.IGNORECASE)
USER_INFO = re.compile(r"(?<=://)[^\s/]{1,500}(?=@)|(?<=://)[^\s/:]{1,100}:(?!\d+/)[^\s]{1,500}(?=@)")
# The API server quotes a whole value, or a whole spec, that it rejects.
QUOTED_VALUE = re.compile(r"""((?:\\?"value\\?": ?|\bValue: ?))\\?"(?:[^"\\\n]|\\[^"\n])*\\?\"""")
ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]{1,100})(["']? ?[:=] ?)(?!//)""")
WORD = re.compile(r""""[^"\n]*"|'[^'\n]*'|\S+""")
HOST = re.compile(r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){2,10}[a-z]{2,12}(?![\w.-])")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)")
PLAIN_PIECE = re.compile(
    r"[a-z]{0,15}|[A-Z]{1,15}|[A-Z]?[a-z]{2,15}(?:[A-Z][a-z]{2,15}){0,5}|(?:[a-z]{0,2}|Xm[sx])\d{1,5}(?:[a-z]{0,2}|[KMGT]i?B?)"
)
FLAGS_BEFORE_SECRETS = ("-p", "-P", "-a", "-u", "-w", "--user")


def scrubbed(prose: str, known: Collection[str] = ()) -> str:
    for secret in known:
        prose = prose.replace(secret, MARKER)
    prose = QUOTED_VALUE.sub(without_value, USER_INFO.sub(MARKER, mask(prose)))
    return LABELLED.sub(without_value, prose)


def without_value(found: re.Match[str]) -> str:
    """It keeps the quotes, so that a line of JSON stays one."""
    quote = '"' * found[0].removeprefix(found[1]).startswith('"')
    return f"{found[1]}{quote}{MARKER}{quote}"


def is_setting(field: str) -> bool:
    return bool(SETTINGS.search(field))


def is_plain(word: str) -> bool:
    """Whether it is made of words, small numbers, times and host names, as no generated secret is."""
    if re.search(r"\w:[^\s@]+@|\w[!#^~]|\w\$\w", word.replace(MARKER, "")):
        return False
    pieces = re.split(r"[\W_]+", HOST.sub("", TIME.sub("", word)))
    return all(PLAIN_PIECE.fullmatch(piece) for piece in pieces)


def hidden_word(word: str) -> str:
    if is_plain(word):
        return word
    if start := re.match(r"[\w.-]+=|\w+://(?:\[secret\]@)?[\w.-]+(?::\d+)?/", word):
        return start[0] + MARKER if is_plain(start[0]) else MARKER
    return MARKER


def introduces_secret(word: str) -> bool:
    """Whether the next word of a command line may be a secret."""
    bare = re.fullmatch(r"-*[\w.-]+", word)
    return word in FLAGS_BEFORE_SECRETS or bool(
        bare and (word.startswith("-") or "." not in word) and SECRET_NAME.search(word)
    )


def hidden_setting(text: str) -> str:
    """A setting may be one value, a command line or a whole file."""
    lines, secret_indent = [], None
    for line in USER_INFO.sub(MARKER, mask(text)).split("\n"):
        indent = len(line) - len(line.lstrip())
        if secret_indent is not None and (
            indent > secret_indent or line.lstrip().startswith(("- ", "value:"))
        ):
            lines.append(" " * indent + MARKER)
            continue
        label = next((each for each in ASSIGNMENT.finditer(line) if SECRET_NAME.search(each[1])), None)
        names_secret = re.match(r"\s*-? ?name: ", line) and SECRET_NAME.search(line)
        secret_indent = indent if label or names_secret else None
        lines.append(hidden_words(line[: label.end()]) + MARKER if label else hidden_words(line))
    return "\n".join(lines)


def hidden_words(line: str) -> str:
    before = ""

    def replace(found: re.Match[str]) -> str:
        nonlocal before
        previous, before = before, found[0]
        if found[0].startswith(("'", '"')) and " " in found[0] and not introduces_secret(previous):
            return found[0][0] + hidden_words(found[0][1:-1]) + found[0][-1]
        return hidden_argument(previous, found[0])

    return WORD.sub(replace, line)


def hidden_argument(previous: str, word: str) -> str:
    if (
        introduces_secret(previous)
        and not word.startswith("--")
        and not (previous == "-p" and word.isdigit())
    ):
        return MARKER
    if re.match(r"-p[^\s=-]{4,}$", word):  # as MySQL's programs take a password
        return f"-p{MARKER}"
    return hidden_word(word)


def redacted(value: Any, key: str = "", setting: bool = False, secret: bool = False) -> Any:
    """A copy of the same shape, without bookkeeping."""
    if isinstance(value, dict):
        named = "value" in value and isinstance(value.get("name"), str)
        copy = {}
        for name, each in value.items():
            if name in LEFT_OUT:
                continue
            if named and name == "value":  # a variable, or a probe's header
                copy[name] = redacted(each, name, True, secret or bool(SECRET_NAME.search(value["name"])))
            elif name == "valueFrom" or (name == "name" and key == "env"):
                copy[name] = redacted(each)
            else:
                field = not setting and (
                    REFERENCE.fullmatch(name) or key in ("labels", "matchLabels", "selector")
                )
                holds_secret = name == "binaryData" or bool(SECRET_NAME.search(name) and not field)
                reference = isinstance(each, dict) and name == "secret" and {"secretName", "name"} & set(each)
                copy[name] = redacted(
                    each, name, setting or is_setting(name), secret or (holds_secret and not reference)
                )
        if listed(value, "env"):
            hide_reused_secrets(value, copy)
        return copy
    if isinstance(value, list):
        if key == "imagePullSecrets":
            return value
        copies = [redacted(each, key, setting, secret) for each in value]
        for index, (previous, word) in enumerate(pairwise(value), 1):
            if (
                setting
                and isinstance(previous, str)
                and isinstance(word, str)
                and introduces_secret(previous)
            ):
                copies[index] = copies[index] if hidden_argument(previous, word) == word else MARKER
        return copies
    if (
        secret
        and value not in ("", None)
        and not isinstance(value, bool)
        and (setting or isinstance(value, str))
    ):
        return MARKER
    if isinstance(value, str):
        return hidden_setting(value) if setting else scrubbed(value)
    return value


def secrets_of(spec: Json) -> list[str]:
    """The secrets that a pod's spec spells out, longest first, since its program may print them."""
    containers = (*spec.get("containers", []), *spec.get("initContainers", []))
    found = {secret for each in containers for secret in spelled_out(each) if len(secret) >= SHORTEST_SECRET}
    return sorted(found, key=len, reverse=True)


def spelled_out(container: Json) -> set[str]:
    """Follows variables, so that `--password=$(DB)` makes a secret of DB's value, whatever its name."""
    variables = variables_of(container)
    argv = [word for word in commands_of(container) if isinstance(word, str)]
    pending = [value for name, value in variables.items() if NAMES_SECRET.search(name)]
    pending += secret_arguments(argv)
    for text in (*variables.values(), *argv):
        pending += secret_arguments([word.strip("\"'") for word in WORD.findall(text)])
        pending += [each.partition(":")[2] for each in USER_INFO.findall(text)]
        pending += [
            each[0][len(each[1]) :].strip("\"'\\,}").partition(";")[0] for each in LABELLED.finditer(text)
        ]
    found = set()
    while pending:
        if (value := pending.pop()) and value not in found and not value.startswith(("/", "--")):
            found.add(value)
            pending += [variables.get(name, "") for name in VARIABLE.findall(value)]
    return found


def commands_of(container: Json) -> Iterator[Any]:
    """The words of its own command, and of those that its probes and hooks run."""
    yield from (*listed(container, "command"), *listed(container, "args"))
    probes = [container.get(f"{name}Probe") for name in ("liveness", "readiness", "startup")]
    for each in (*probes, *(at(container, "lifecycle", name) for name in ("postStart", "preStop"))):
        yield from listed(at(each, "exec"), "command")


def secret_arguments(words: list[str]) -> Iterator[str]:
    for before, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        if NAMES_SECRET.search(name):
            yield value
        if re.fullmatch(r"-[\w.-]+", before) and NAMES_SECRET.search(before):
            yield word
        elif before in ("-u", "--user") and not word.partition(":")[2].isdigit():  # Digits are a group's id.
            yield word.partition(":")[2]
        elif word.startswith("-p$") or (
            before in ("-p", "-a") and VARIABLE.fullmatch(word) and "PORT" not in word
        ):
            yield word.removeprefix("-p")


def variables_of(container: Json) -> dict[str, str]:
    settings = (each for each in listed(container, "env") if isinstance(each, dict))
    return {str(each.get("name")): each["value"] for each in settings if isinstance(each.get("value"), str)}


def listed(container: Any, key: str) -> list[Any]:
    """A custom resource may give these names to something else."""
    return found if isinstance(found := at(container, key), list) else []


def hide_reused_secrets(container: Json, copy: Json) -> None:
    """A variable with a harmless name is hidden if the container uses it, or its value, as a secret."""
    secrets = spelled_out(container)
    used = {name for each in secrets for name in VARIABLE.findall(each)}
    for real, shown in zip(container["env"], copy["env"], strict=True):
        value = real.get("value") if isinstance(real, dict) else None
        if (
            isinstance(value, str)
            and value in secrets
            and (len(value) >= SHORTEST_SECRET or str(real.get("name")) in used)
        ):
            shown["value"] = MARKER
