"""The work in the OpenAI Agents SDK, which stores nothing until the pause."""

import asyncio
import time

from agents import Agent, OpenAIChatCompletionsModel, Runner, RunState, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from tests.benchmarks import work

set_tracing_disabled(True)


def run(url, plan, folder):
    return asyncio.run(pause_and_resume(url, plan, folder / "state.json"))


async def pause_and_resume(url, plan, file):
    async with AsyncOpenAI(base_url=url, api_key="unused") as client:
        tools = [function_tool(work.get_page), function_tool(work.deploy, needs_approval=True)]
        agent = Agent(name="bench", model=OpenAIChatCompletionsModel("bench", client), tools=tools)
        paused = await Runner.run(agent, plan, max_turns=2000)
        stored = file.write_bytes(paused.to_state().to_string().encode())
        approved = time.monotonic()
        state = await RunState.from_string(agent, file.read_text())
        (waiting,) = state.get_interruptions()
        state.approve(waiting)
        ended = await Runner.run(agent, state, max_turns=2000)
    return stored, approved, ended.final_output
