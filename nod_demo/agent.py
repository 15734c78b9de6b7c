"""Which model and tools the demo runs: the operator's own where there are any, else its examples."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from dotenv import dotenv_values

from nod.config.load import config_path, load_config
from nod.errors import SetupError
from nod_demo.model import ModelServer
from nod_demo.monitor import Monitor
from nod_demo.prometheus import PrometheusServer
from nod_demo.script import SUGGESTIONS, script
from nod_demo.seed import APPROVERS

EXAMPLE = Path(__file__).with_name("example")
MODEL_FOR_KEY = {
    "ANTHROPIC_API_KEY": 'provider = "anthropic"\nname = "claude-sonnet-5-6"',
    # Chat Completions refuses tools unless reasoning is off.
    "OPENAI_API_KEY": 'provider = "openai"\nname = "gpt-6-sol"\nbody = { reasoning_effort = "none" }',
    "OPENROUTER_API_KEY": 'provider = "openrouter"\nname = "openai/gpt-6-sol"',
}
RESTART_DELAY = 0.2
SCRIPTED_NOTICE = "Scripted model, stand-in monitoring. The bot, the workers, the tools and the api are real."


@dataclass(frozen=True)
class Agent:
    config_path: Path
    notice: str
    real: bool = True
    suggestions: tuple[str, ...] = ()
    keys: dict[str, str] = field(default_factory=dict, repr=False)
    monitor: Monitor | None = None  # of the example's service


@contextmanager
def chosen_agent(folder: Path) -> Iterator[Agent]:
    own = config_path()
    if own.exists() or os.environ.get("NOD_CONFIG", "").strip():
        try:
            model = load_config(own).model.name
        except SetupError as error:
            raise SetupError(
                f"{error}\nFor the scripted demo, start it from a folder with no nod.toml."
            ) from None
        yield Agent(own, f"Using {model} and the tools in {own}. They run for real.")
        return
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("__*"), copy_function=shutil.copyfile)
    variables = {
        **dotenv_values(own.with_name(".env"), interpolate=False, encoding="utf-8-sig"),
        **os.environ,
    }
    keys = {name: key for name in MODEL_FOR_KEY if (key := (variables.get(name) or "").strip())}
    with ExitStack() as cleanup:
        cleanup.enter_context(supervised(folder / "api.py"))
        # On its first import, matplotlib indexes the fonts. The first graph should not wait for that.
        threading.Thread(target=import_module, args=["matplotlib.font_manager"], daemon=True).start()
        monitor = Monitor(folder)
        prometheus = cleanup.enter_context(PrometheusServer(monitor.series)).url
        if name := next(iter(keys), None):
            path = complete_config(folder, MODEL_FOR_KEY[name], prometheus)
            notice = f"Using {load_config(path).model.name} with your {name}. It and the tools run for real."
            yield Agent(path, notice, suggestions=SUGGESTIONS, keys=keys, monitor=monitor)
        else:
            url = cleanup.enter_context(ModelServer(script)).base_url("openai")
            model = f'provider = "openai"\nname = "scripted"\nbase_url = "{url}"'
            path = complete_config(folder, model, prometheus)
            yield Agent(path, SCRIPTED_NOTICE, real=False, suggestions=SUGGESTIONS, monitor=monitor)


def complete_config(folder: Path, model: str, prometheus: str) -> Path:
    path = folder / "nod.toml"
    approvers = [person.id for person in APPROVERS]
    path.write_text(
        f"{path.read_text()}\n[model]\n{model}\n\n[approvals]\napprovers = {approvers}\n\n"
        f'[tools.prometheus]\nurl = "{prometheus}"\n'
    )
    return path


@contextmanager
def supervised(program: Path) -> Iterator[None]:
    """Run a Python program again whenever it ends. It must end when its standard input closes."""
    # Only this process holds the writing end, so the pipe closes even if the demo is killed.
    lifeline, held = os.pipe()
    done = threading.Event()

    def keep_running() -> None:
        while not done.is_set():
            argv = [sys.executable, "-I", str(program)]
            subprocess.run(argv, stdin=lifeline, cwd=program.parent, start_new_session=True)
            done.wait(RESTART_DELAY)

    thread = threading.Thread(target=keep_running, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        os.close(held)
        thread.join()
        os.close(lifeline)
