"""Jobs that take turns. Each has a thread, but only one thread runs at a time, so a seed decides the order."""

import threading
from concurrent.futures import Future

_local = threading.local()


class Killed(BaseException):
    """The job's process has died."""


class Job:
    """One process's look at one conversation. It pauses before each script and each run of a tool."""

    def __init__(self, number, side, conversation, work):
        self.number, self.side, self.conversation = number, side, conversation
        self.about_to = ()  # The types of the events that it will store next, or ("run",) before a tool.
        self.done = self.killed = self.repeats = False
        self.has_planned, self.until = False, None  # Whether it has only to let go, and until when.
        self.paused_at = self.stood_still = 0  # When its latest pause began, and how long that lasted.
        self._interruption = None
        self._error, self._go, self._paused = None, threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def __str__(self):
        return f"job {self.number} ({self.side} of {self.conversation})"

    def step(self):
        """Let it run to its next pause."""
        self._go.release()
        assert self._paused.acquire(timeout=60), f"{self} hangs"
        if self._error:
            raise self._error

    def kill(self):
        self.killed = True
        self.step()

    def interrupt(self, error):
        """Raise this where it is paused, and let it run to its end."""
        self._interruption = error
        while not self.done:
            self.step()

    def pause(self, *about_to):
        if not self.killed:
            self.about_to = about_to
            self._paused.release()
            self._go.acquire()
        if self.killed:
            raise Killed
        if error := self._interruption:
            self._interruption = None
            raise error

    def _run(self, work):
        _local.job = self
        self._go.acquire()
        try:
            if not self.killed:
                work()
        except Killed:
            pass
        except BaseException as error:
            self._error = error
        self.done, self.about_to = True, ()
        self._paused.release()


def current_job():
    return getattr(_local, "job", None)


class InlinePool:
    """Stands in for a ThreadPoolExecutor, so that a job's parallel calls run in a known order."""

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future

    def map(self, function, items):
        return list(map(function, items))
