"""Tools that are named for how the rules in story.py treat them."""


def read(n: int) -> dict:
    return locals()


def write(n: int) -> dict:
    return locals()


def free(n: int) -> dict:
    return locals()


def locked(n: int) -> dict:
    return locals()


def one(n: int) -> dict:
    return locals()


def two(n: int) -> dict:
    return locals()


def others(n: int) -> dict:
    return locals()


def urgent(n: int) -> dict:
    return locals()


def banned(n: int) -> dict:
    return locals()


def apply(n: int) -> dict:
    return locals()


def _dry_run(n: int) -> str:
    return "The story says what a preview shows."


def _ask(event):
    return "ask"


apply.preview = _dry_run
