"""`nod eval run`: replay each case against each model, and show the results side by side."""

import signal
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import structlog
from pydantic import ConfigDict

from nod.config.load import load_config, mistakes_explained
from nod.config.schema import Config, ModelConfig
from nod.config.values import Section
from nod.data import Json
from nod.errors import SetupError
from nod.masking import learn_secrets
from nod.terminal import as_json, printable, show
from nod.text import duration
from nod_cli.evals.case import SHIPPED, read_cases
from nod_cli.evals.replay import replay
from nod_cli.evals.score import Score, score
from nod_cli.tables import show_table
from workers.models.client import check_keys

Scores = dict[str, list[Score]]  # by case


class ModelFile(Section):
    model_config = ConfigDict(extra="ignore")  # It may be a whole nod.toml.
    model: ModelConfig


def evaluate(folder: Path | None, names: Sequence[str], repeats: int, json: bool) -> bool:
    config, cases = load_config(stand_in=True), read_cases(folder or SHIPPED)
    models = {name.strip(): model_named(config, name.strip()) for name in names or [config.model.name]}
    learn_secrets(
        [*config.secret_variables, *(name for each in models.values() for name in each.secret_variables)]
    )
    check_keys(list(models.values()))
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    for ending in (signal.SIGTERM, signal.SIGHUP):  # The private Redis must end too.
        signal.signal(ending, signal.default_int_handler)
    scores: dict[str, Scores] = {label: {name: [] for name in cases} for label in models}
    tries = [(label, name) for label in models for name in cases for _ in range(repeats)]
    try:
        for number, (label, name) in enumerate(tries, 1):
            if never_answered(scores[label]):
                continue
            tell(f"[{number}/{len(tries)}] {name}, {label}: ", end="")
            scores[label][name].append(
                found := score(cases[name], replay(config, models[label], cases[name]))
            )
            told = () if found.passed else (*found.faults, *found.remarks)
            tell(f"{'passed' if found.passed else 'FAILED'} in {duration(found.seconds)}. {' '.join(told)}")
            if never_answered(scores[label]):
                tell(f"{label} has given no answer, so its other cases are not run.")
    except KeyboardInterrupt:
        tell("interrupted.")
    results = [summary(label, found, repeats) for label, found in scores.items()]
    passed = all(each["passed"] == len(cases) * repeats for each in results)
    if json:
        print(as_json({"passed": passed, "models": results}))
    else:
        show_results(scores, results)
    return passed


def model_named(config: Config, name: str) -> ModelConfig:
    if not name:
        raise SetupError("--model is blank. Give a model's name, or a .toml file with a [model] section.")
    if not name.lower().endswith(".toml"):
        return config.model.model_copy(update={"name": name})
    if not (file := Path(name).expanduser()).is_file():
        raise SetupError(f"--model: {file} is not a file.")
    with mistakes_explained(file, ModelFile):
        return ModelFile.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig"))).model


def never_answered(scores: Scores) -> bool:
    """A wrong key or address would fail every case in the same way, and slowly."""
    tried = [each for found in scores.values() for each in found]
    return any(each.model_failed for each in tried) and not any(each.model_calls for each in tried)


def tell(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)


def total(counts: list[int | None]) -> int | None:
    return None if None in counts or not counts else sum(filter(None, counts))


def summary(model: str, scores: Scores, repeats: int) -> Json:
    tried = [each for found in scores.values() for each in found]
    return {
        "model": model,
        "passed": sum(each.passed for each in tried),
        "failed": sum(not each.passed for each in tried),
        "not_run": len(scores) * repeats - len(tried),
        "model_calls": sum(each.model_calls for each in tried),
        "not_recorded": sum(len(each.not_recorded) for each in tried),
        "input_tokens": total([each.input_tokens for each in tried]),
        "output_tokens": total([each.output_tokens for each in tried]),
        "seconds": round(sum(each.seconds for each in tried), 2),
        "cases": [{"name": name, "tries": list(map(asdict, found))} for name, found in scores.items()],
    }


def show_results(scores: dict[str, Scores], results: list[Json]) -> None:
    def passes(found: list[Score]) -> str:
        unasked = " (model not asked)" * all(each.passed and not each.model_calls for each in found)
        return f"{sum(each.passed for each in found)} of {len(found)}{unasked}" if found else "not run"

    rows = [[name, *(passes(each[name]) for each in scores.values())] for name in next(iter(scores.values()))]
    rows += [[], ["Passed", *(f"{each['passed']} of {each['passed'] + each['failed']}" for each in results)]]
    counts = {
        "not_run": "Not run",
        "model_calls": "Model calls",
        "not_recorded": "Calls not recorded",
        "input_tokens": "Tokens in",
        "output_tokens": "Tokens out",
    }
    for key, label in counts.items():
        rows.append([label, *("unknown" if each[key] is None else f"{each[key]:,}" for each in results)])
    show()
    show_table([["Case", *scores], *rows, ["Time", *(duration(each["seconds"]) for each in results)]])
