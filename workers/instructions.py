"""The team's standing instructions and skills: text beside the config, read afresh at each use."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import structlog
import yaml

from nod.errors import SetupError
from nod.masking import mask

log = structlog.get_logger()

MAX_BYTES = 64_000
MAX_DESCRIPTION = 1024
MAX_LISTED = 100
CHANNEL_ID = re.compile(r"[CDG][A-Z0-9]*[0-9][A-Z0-9]*", re.IGNORECASE)
FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
SKILLS_HEADING = "# Skills\n\nWhen one of these fits the request, first load it with the load_skill tool."

Content = TypeVar("Content")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path


def standing_instructions(folder: Path, channel: str) -> str:
    sections = {
        "# The team's standing instructions": "".join(usable(read_text, team_files(folder))),
        "# Additions for this channel": "\n\n".join(usable(read_text, additions(folder, channel))),
        SKILLS_HEADING: "\n".join(f"- {each.name}: {each.description}" for each in skills(folder).values()),
    }
    return "\n\n".join(f"{heading}\n\n{text}" for heading, text in sections.items() if text)


def skills(folder: Path) -> dict[str, Skill]:
    return {skill.name: skill for skill in usable(parse_skill, skill_files(folder))}


def read_skill(folder: Path, name: str, file: str = "") -> str:
    known = skills(folder)
    if name not in known:
        raise LookupError(f"There is no skill {name!r}. The skills are: {', '.join(known) or 'none'}.")
    skill = known[name]
    others = other_files(skill.folder)
    listing = mask(", ".join(others[:MAX_LISTED]))
    if len(others) > MAX_LISTED:
        listing += f" and {len(others) - MAX_LISTED} more"
    wanted = file.removeprefix("./")
    if wanted in ("", "SKILL.md"):
        return skill.body + (f"\n\nOther files, which load_skill can also read: {listing}" if others else "")
    if wanted not in others:
        raise LookupError(f"The skill {name} has no file {file!r}. Its other files are: {listing or 'none'}.")
    try:
        return read_text(skill.folder / wanted)
    except ValueError as fault:
        raise LookupError(f"{wanted} {fault}") from None


def check_instructions(folder: Path) -> None:
    for path, fault in faults((*team_files(folder), *channel_files(folder), *skill_files(folder))):
        raise SetupError(f"{path} {fault}")
    for problem in ignored_files(folder):
        log.warning("skipped a file of instructions", problem=problem)


def what_is_skipped(folder: Path, channel: str) -> str:
    """Words for the people in this channel, who would otherwise think that the model follows these files."""
    return "\n".join(
        f"I am working without {path.relative_to(folder)}, until an operator corrects it. It {fault.splitlines()[0]}"
        for path, fault in faults((*team_files(folder), *additions(folder, channel), *skill_files(folder)))
    )


def faults(paths: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        try:
            (parse_skill if path.name == "SKILL.md" else read_text)(path)
        except ValueError as fault:
            yield path, str(fault)


def ignored_files(folder: Path) -> Iterator[str]:
    """What looks meant for the model and never reaches it, each with its fix."""
    read = {*team_files(folder), *skill_files(folder)}
    read |= {path for path in channel_files(folder) if CHANNEL_ID.fullmatch(path.stem)}
    for path in sorted(folder.glob("*")):
        for right in ("AGENTS.md", "skills", "channels"):
            alike = path.name.lower().removesuffix(".txt") in (
                right.lower(),
                right.lower().replace("s.", "."),
            )
            if alike and not (folder / right).exists():
                yield f"{path} is ignored. Rename it {right}."
    for path in sorted(set(folder.glob("channels/[!.]*")) - read):
        yield f"{path} is ignored. Name it for the channel's id, as in channels/C024BE91L.md."
    for path in sorted(folder.glob("skills/[!.]*")):
        if path / "SKILL.md" in read or path.name.lower() == "readme.md":
            continue
        found = next(
            (each for each in sorted(path.rglob("*")) if each.stem.lower().startswith("skill")), path
        )
        yield f"{found} is ignored. A skill must be at skills/NAME/SKILL.md, with the file's name in capitals."


def team_files(folder: Path) -> list[Path]:
    return list(folder.glob("AGENTS.md"))


def channel_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("channels/[!.]*.[mM][dD]"))


def additions(folder: Path, channel: str) -> list[Path]:
    return [path for path in channel_files(folder) if path.stem.lower() == channel.lower()]


def skill_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("skills/[!.]*/SKILL.md"))


def other_files(folder: Path) -> list[str]:
    """Neither hidden files, such as a .env, nor links that lead out of the folder."""
    inside = folder.resolve()
    found = (
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and path.resolve().is_relative_to(inside)
    )
    visible = {path.as_posix() for path in found if not any(part.startswith(".") for part in path.parts)}
    return sorted(visible - {"SKILL.md"})


def usable(read: Callable[[Path], Content], paths: Iterable[Path]) -> list[Content]:
    """A bad edit must not stop every conversation."""
    found = []
    for path in paths:
        try:
            found.append(read(path))
        except ValueError as fault:
            log.warning("skipped a file of instructions", problem=f"{path} {fault}")
    return found


def read_text(path: Path) -> str:
    """A ValueError's message completes a sentence that begins with the file's name."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"is larger than {MAX_BYTES:,} bytes. It must be shortened or split.")
        return mask(data.decode("utf-8-sig").replace("\r\n", "\n")).strip()
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text.") from None


def parse_skill(path: Path) -> Skill:
    if not (parts := FRONT_MATTER.match(read_text(path))):
        raise ValueError("must begin with a name and a description, as YAML between two lines of ---.")
    try:
        fields = yaml.safe_load(parts[1])
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(
            f"has front matter that is not YAML. Quote any value with a colon.\n{error}"
        ) from None
    name = path.parent.name
    if not isinstance(fields, dict) or str(fields.get("name", name)) != name:
        raise ValueError(f"must have its folder's name in its front matter: `name: {name}`.")
    description = fields.get("description")
    if not isinstance(description, str) or not 0 < len(description.strip()) <= MAX_DESCRIPTION:
        raise ValueError(f"needs a `description` of 1 to {MAX_DESCRIPTION} characters in its front matter.")
    return Skill(name, " ".join(description.split()), parts[2].strip(), path.parent)
