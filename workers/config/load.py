"""Read nod.toml and the .env beside it."""

import os
import tomllib
from pathlib import Path

from dotenv import load_dotenv
from pydantic import ValidationError

from workers.base import SetupError
from workers.config.mistakes import explain
from workers.config.schema import Config


def config_path() -> Path:
    return Path(os.environ.get("NOD_CONFIG", "").strip() or "nod.toml").expanduser().absolute()


def load_config(path: Path | None = None) -> Config:
    """Also adds the variables in .env to os.environ, where those already set win."""
    path = (path or config_path()).absolute()
    load_variables(path)
    try:
        config = Config.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except FileNotFoundError:
        raise SetupError(
            f"{path} does not exist. Run `nod init` to write it, or set NOD_CONFIG to your config file."
        ) from None
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(path, error) from None
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}. Correct it there.") from None
    except ValidationError as error:
        raise SetupError("\n  ".join([f"{path} needs correcting:", *explain(error, Config)])) from None
    config._folder = path.parent
    return config


def load_variables(config: Path) -> None:
    path = config.parent / ".env"
    try:
        load_dotenv(path, override=False, interpolate=False, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> SetupError:
    return SetupError(f"{path} cannot be read: {error}. It must be a UTF-8 text file that you may open.")
