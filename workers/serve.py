"""The worker process."""

import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from threading import Event

import structlog

from nod.config.environment import Environment, drop_slack_variables
from nod.config.schema import Config
from nod.masking import OWN_VARIABLES, learn_secrets, secrets_in
from nod.policy.dead_rules import dead_rules
from nod.runtime.logs import masked_output
from nod.runtime.metrics import metrics
from nod.runtime.service import Service, repeat
from nod.runtime.succession import take_over
from nod.runtime.web import health, listen
from nod.store import catalogue, clients, journal, trust
from nod.store.connection import Store
from nod.store.fingerprints import SHARE_EVERY, WorkerExchange
from nod.store.lease import Conversation
from nod.store.retention import make_room, retire, was_removed
from nod.store.server import note_abandoned, open_store
from workers.agent.assembly import open_toolbox
from workers.agent.loop import run_until_blocked
from workers.agent.run import Agent, Run
from workers.agent.runbook_tool import runbooks_in
from workers.agent.trust_notices import tell_of_trust
from workers.models.client import check_keys
from workers.tools.clients import listed_for
from workers.tools.function import abandoned
from workers.tools.process import kill_all
from workers.tools.shell import remove_workspace, workspaces

log = structlog.get_logger()


def serve(config: Config, environment: Environment) -> None:
    learn_secrets(config.secret_variables)
    if guessed := ", ".join(config.passed_secrets):
        log.info(
            "these look secret, so they are masked, and a call that holds one is refused", variables=guessed
        )
    with masked_output():
        work_until_signal(config, environment)
    os._exit(0)  # a tool's thread that outlasted the grace period cannot be joined


def work_until_signal(config: Config, environment: Environment) -> None:
    # Each thread that waits for the interpreter wakes this often. At 5 ms, a thousand leave no time for work.
    sys.setswitchinterval(min(max(config.workers.concurrency / 10_000, 0.005), 0.05))
    held = list(filter(secrets_in, (*OWN_VARIABLES, *config.secret_variables)))
    drop_slack_variables()
    check_keys(config.models)
    loaded = config.digest(with_code=True)  # before the code is run, which may take long
    store = open_store(environment.redis_url)
    fingerprints = WorkerExchange(store.impatient, config.secret_variables, held)
    repeat(fingerprints.share, SHARE_EVERY, Event())  # A bot can answer while the tools load.
    agent = Agent(config, open_toolbox(config, store))
    for warning in dead_rules(config, tools := agent.toolbox.current()):
        log.warning(warning)
    if len(tools) > 128:
        log.warning("OpenAI refuses more than 128 tools. Narrow the MCP servers' `include` lists.")
    runbooks = runbooks_in(tools)
    trust.note_versions(store, {each.name: each.book.version for each in runbooks})
    service = Service(store, "worker", partial(work_once_ready, agent, fingerprints), config.workers.lease)
    succeeds, give_up_port = take_over(), None
    if port := environment.worker_port:
        routes = {"/healthz": health(store), "/metrics": metrics(store)}
        give_up_port = listen(environment.host, port, routes, threads=2, succeeds=succeeds)
    service.start(config.workers.concurrency, loaded)
    repeat(partial(clear_workspaces, store.impatient, environment.data_dir, set()), 60, service.stopping)
    repeat(lambda: note_abandoned(store.impatient, service.name, len(abandoned())), 5, service.stopping)
    repeat(partial(make_room, store.impatient, config.limits.retention), 5, service.stopping)
    repeat(partial(publish_tools, store.impatient, agent), 5, service.stopping)
    repeat(partial(tell_of_trust, store.impatient, agent), 2 if runbooks else 60, service.stopping)
    log.info("worker ready", tools=len(tools))
    service.wait_for_signal()
    if give_up_port and not service.in_a_hurry:
        give_up_port()
    service.hand_over(config.workers.grace)
    kill_all()
    agent.toolbox.close()


def work_once_ready(agent: Agent, fingerprints: WorkerExchange, conversation: Conversation) -> float | None:
    if conversation.state.current and not fingerprints.is_ready(conversation.store):
        log.info("waiting for a bot to send the fingerprints of its secrets")
        return conversation.now + SHARE_EVERY
    return work(agent, conversation)


def work(agent: Agent, conversation: Conversation) -> float | None:
    with closing(Run(agent, conversation)) as run:
        until = run_until_blocked(run)
    return (
        until if conversation.state.request or until else retire(conversation, agent.config.limits.retention)
    )


def publish_tools(store: Store, agent: Agent) -> None:
    """Stores the lists of tools for the bot, which loads no tool code."""
    catalogue.publish(store, {name: tool.traits for name, tool in agent.toolbox.current().items()})
    for name, client in agent.config.clients.items():
        tools = listed_for(client, agent.toolbox).values()
        clients.publish_tools(store, name, (tool.definition.spec for tool in tools))


def clear_workspaces(store: Store, data_dir: Path, reported: set[str]) -> None:
    """They lie on this worker's disk, out of reach of whoever removed their conversations."""
    unknown = []
    for conversation in workspaces(data_dir):
        if was_removed(store, conversation):
            remove_workspace(data_dir, conversation)
        elif conversation not in reported and not journal.exists(store, conversation):
            unknown.append(conversation)
    if unknown:
        reported.update(unknown)
        log.warning(
            "keeping workspaces that this Redis does not know; check REDIS_URL, or delete them",
            count=len(unknown),
            first=unknown[:5],
        )
