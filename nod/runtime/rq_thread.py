"""An RQ worker that lives in a thread, and whose only kind of job is "look at this conversation"."""

import threading
import time
from collections.abc import Callable
from typing import Any

from redis import Redis
from redis.client import Pipeline
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import BaseDeathPenalty

HEARTBEAT_EVERY = 60


class NoTimeLimit(BaseDeathPenalty):
    """Models and tools have time limits of their own, and RQ's cannot interrupt a thread."""

    def setup_death_penalty(self) -> None:
        pass

    def cancel_death_penalty(self) -> None:
        pass


class ForgetfulQueue(Queue):
    @classmethod
    def lmove(cls, connection: Redis, queue_key: str, timeout: int | None) -> Any:
        """Keeps no list of jobs in hand: the sweeper makes up for a lost one."""
        return cls.lpop([queue_key], timeout, connection)


class ThreadWorker(SimpleWorker):
    death_penalty_class = NoTimeLimit
    max_connection_wait_time = 1.0

    def __init__(
        self,
        queue: str,
        redis: Redis,
        look: Callable[[str], None],
        stopping: threading.Event,
        turns: threading.Semaphore,
    ) -> None:
        class Look(Job):
            def _execute(self) -> None:  # RQ would import and call whatever function a job names
                look(str(self.args[0]))

        self.stopping, self.turns = stopping, turns
        self.next_heartbeat = 0.0
        super().__init__(
            queue,
            connection=redis,
            serializer=JSONSerializer,
            job_class=Look,
            queue_class=ForgetfulQueue,
        )

    @property
    def dequeue_timeout(self) -> int:
        return 1  # a frozen process swallows jobs for as long as its threads block

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        with self.turns:  # only a few idle threads poll Redis, and the rest sleep
            return super().dequeue_job_and_maintain_ttl(timeout, max_idle_time)

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        if time.monotonic() >= self.next_heartbeat:
            self.next_heartbeat = time.monotonic() + HEARTBEAT_EVERY
            super().heartbeat(timeout, pipeline)

    @property
    def should_run_maintenance_tasks(self) -> bool:
        if self.stopping.is_set():  # RQ asks this before each wait for a job
            raise StopRequested
        return bool(super().should_run_maintenance_tasks)

    def bootstrap(self, *_: Any, **__: Any) -> None:
        """Leaves out RQ's log handlers, and the thread that listens for its remote commands."""
        self.register_birth()  # type: ignore[no-untyped-call]

    def set_state(self, state: str, pipeline: Pipeline | None = None) -> None:
        """A round trip for every job, and nothing reads it."""

    def check_for_suspension(self, burst: bool) -> None:
        """Likewise. Nod has a freeze of its own."""

    def _install_signal_handlers(self) -> None:
        pass

    def execute_job(self, job: Job, queue: Queue) -> None:
        """The journal is the record of what was done, so RQ's own bookkeeping is only cleared away."""
        job.perform()
        self.connection.delete(job.key)
