"""Messages that were meant as one of Nod's own commands, and so must not go to the model as a request."""

import re
from collections.abc import Collection
from difflib import get_close_matches

SWITCHES = ("freeze", "unfreeze")
LIKENESS, LIKENESS_IN_A_SENTENCE = 0.75, 0.82  # "free disk space" is no slip for "freeze"
FILLERS = {"please", "pls", "now", "nod", "it", "all", "everything", "list", "show", "me", "my", "the"}
# What may follow a command that was meant as one. Any other word makes it a request.
ARGUMENTS = {
    "report": r"(for |last |this |past )*(\d+ ?[a-z]*|day|today|week|month|year)",
    "pending": r"cards?|approvals?|calls?",
    "run": r"\w+=.*",
}
# Many words are like these, so only swapped letters count as a slip.
SHORT_WORDS = {
    "help": "`/nod help` lists the commands.",
    "stop": "Say `stop` in the thread of the run that you want to end.",
}


def essential_words(words: str) -> list[str]:
    return [
        word for word in re.findall(r"[\w=]+", re.sub(r"\bun\W+", "un", words.lower())) if word not in FILLERS
    ]


def usage_for(words: str, help: str, slash: bool) -> str:
    """Returns the usage of the command that these words nearly are, if they are. `help` has a line for each."""
    usages = {name: line for line in help.splitlines() for name in re.findall(r"`/nod (\w+)", line)}
    if re.match(r"(?i)run\s+`?[\w-]+`?(\s|\Z)", words):
        return ""  # Only a worker knows the tools, and one may be called "list".
    meant = meant_command(essential_words(words), usages if slash else SWITCHES, slash)
    usages |= SHORT_WORDS
    if meant not in usages or (not slash and "?" in words):
        return ""
    frozen = " Nothing was frozen or unfrozen." * (meant in SWITCHES)
    command = meant if meant == "stop" else f"/nod {meant}"
    return (
        f"That is not quite a command, so I did nothing.{frozen} Did you mean `{command}`?\n{usages[meant]}"
    )


def meant_command(words: list[str], commands: Collection[str], slash: bool) -> str:
    if not words:
        return ""
    first, *rest = words
    if slash and first != "run" and sorted(first) == sorted("run"):
        return "run" if any("=" in word for word in rest) else ""
    if slash and not rest and (swapped := [word for word in SHORT_WORDS if sorted(word) == sorted(first)]):
        return swapped[0]
    nearest = next(
        iter(get_close_matches(first, commands, n=1, cutoff=LIKENESS_IN_A_SENTENCE if rest else LIKENESS)), ""
    )
    if nearest in ARGUMENTS and re.fullmatch(ARGUMENTS[nearest], " ".join(rest)):
        return nearest
    # "help me find the leak" is a request. But whoever types "/nod freez for the outage" counts on a freeze.
    return nearest if not rest or (slash and nearest in SWITCHES) else ""
