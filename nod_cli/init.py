"""`nod init`: write the files that a new installation starts from."""

import json
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from nod.errors import SetupError

STARTER = files("nod_cli") / "starter"
MANIFEST = "slack-manifest.json"
NEXT_STEPS = """
To try it now, with no Slack: choose the model in {config}, put its key in .env, and run `nod chat`.

To bring it to Slack:
1. Create the Slack app from the manifest with this link, and install it to your workspace:

{link}

2. Copy .env.example to .env and fill it in. It says where each value is found.
3. In {config}, list who may approve.
4. Invite @Nod to a channel, and prove it all with `nod doctor --live CHANNEL`, given that channel's id.
5. Run `nod up`, and mention @Nod there.
   (In a checkout, `./run` stands for `nod`.)"""


def write_starter(config: Path) -> None:
    _write_new(config, "nod.toml")
    _write_new(config.with_name("ops.py"), "ops.py.txt")
    _write_new(config.with_name(".env.example"), "env.example")
    _write_new(config.with_name(MANIFEST), MANIFEST)
    print(NEXT_STEPS.format(link=create_app_link(), config=config.name))


def create_app_link() -> str:
    manifest = json.dumps(json.loads((STARTER / MANIFEST).read_bytes()), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(manifest, safe='')}"


def _write_new(path: Path, template: str) -> None:
    if path.exists() or path.is_symlink():
        print(f"Kept  {path} (already there)")
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((STARTER / template).read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Use a folder you may write to.") from None
    print(f"Wrote {path}")
