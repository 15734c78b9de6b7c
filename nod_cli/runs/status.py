"""Where a conversation stands. Apart from the rest, so that the command line can name these cheaply."""

from enum import StrEnum


class Status(StrEnum):
    running = "running"
    waiting = "waiting"  # for people, a subagent or a time
    finished = "finished"
    set_aside = "set-aside"
    unreadable = "unreadable"
