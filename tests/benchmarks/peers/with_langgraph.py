"""The work in LangGraph, checkpointed to SQLite before each next step."""

import sqlite3
import time
from contextlib import closing

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from tests.benchmarks import work


@tool
def deploy(service: str) -> str:
    """Deploy a service."""
    return work.deploy(service) if interrupt(service) else "denied"


def run(url, plan, folder):
    tools = [tool(work.get_page), deploy]
    model = ChatOpenAI(model="bench", base_url=url, api_key="unused", use_responses_api=False)
    model = model.bind_tools(tools)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "model")
    builder.add_conditional_edges("model", tools_condition)
    builder.add_edge("tools", "model")
    file = folder / "checkpoints.sqlite"
    with closing(sqlite3.connect(file, check_same_thread=False)) as connection:
        graph = builder.compile(checkpointer=SqliteSaver(connection))
        config = {"configurable": {"thread_id": plan}, "recursion_limit": 10_000}
        assert graph.invoke({"messages": [("user", plan)]}, config, durability="sync")["__interrupt__"]
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        stored = file.stat().st_size
        approved = time.monotonic()
        ended = graph.invoke(Command(resume=True), config, durability="sync")
    return stored, approved, ended["messages"][-1].content
