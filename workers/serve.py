"""The worker process."""

import os
from functools import partial

import structlog

from workers.agent.loop import carry_on
from workers.agent.run import Agent, Run
from workers.approvals.rules import idle_rules
from workers.base import SetupError
from workers.config.environment import Environment, drop_slack_variables
from workers.config.schema import Config
from workers.journal.conversation import Conversation
from workers.journal.retention import retire
from workers.masking import learn_secrets
from workers.models.client import missing_key
from workers.runtime.logs import configure_logs
from workers.runtime.service import Service
from workers.runtime.startup import open_store
from workers.runtime.web import health, listen
from workers.tools.process import kill_all
from workers.tools.registry import load_tools

log = structlog.get_logger()


def serve(config: Config, environment: Environment) -> None:
    configure_logs()
    learn_secrets(config.secrets.env)
    drop_slack_variables()
    if problem := missing_key(config.model):
        raise SetupError(problem)
    store = open_store(environment)
    agent = Agent(config, load_tools(config))
    for warning in idle_rules(config.rules, agent.tools):
        log.warning(warning)
    service = Service(store, "worker", partial(work, agent), config.workers.lease)
    if environment.worker_port:
        listen(environment.host, environment.worker_port, {"/healthz": health(store)}, threads=2)
    service.start(config.workers.concurrency)
    log.info("worker ready", tools=len(agent.tools))
    service.stopping.wait()
    service.hand_over(config.workers.grace)
    kill_all()
    os._exit(0)  # a tool's thread that outlasted the grace period cannot be joined


def work(agent: Agent, conversation: Conversation) -> float | None:
    until = carry_on(Run(agent, conversation))
    return until if conversation.state.request else retire(conversation, agent.config.limits.retention)
