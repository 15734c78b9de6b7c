"""Small changes to the manifests in a GitHub repository, each as a pull request."""

import base64
import os
from difflib import unified_diff
from typing import Annotated, Any
from urllib.parse import quote

import httpx
from pydantic import Field

FOLDER = "manifests/"  # no file outside it can be changed
BRANCH = "main"

Snippet = Annotated[str, Field(min_length=1, max_length=500)]


def list_manifests() -> list[str]:
    """List the Kubernetes manifests in Git."""
    return _manifests(_head())


def propose_change(path: str, old: Snippet, new: Snippet, title: Snippet, **nod: Any) -> str:
    """Open a pull request that replaces one piece of text in a manifest, such as an image.

    Args:
        path: One of list_manifests.
        old: The text to replace, which must be in the file exactly once.
    """
    head, blob, _, after = _edit(path, old, new)
    branch = f"nod/{nod['call_id']}"  # a repeat of this call would find it taken, and open nothing twice
    _github("POST", "git/refs", ref=f"refs/heads/{branch}", sha=head)
    content = base64.b64encode(after.encode()).decode()
    _github("PUT", f"contents/{quote(path)}", branch=branch, sha=blob, content=content, message=title)
    body = f"Proposed through Nod. {nod['thread_url']}"
    return str(_github("POST", "pulls", title=title, head=branch, base=BRANCH, body=body)["html_url"])


def _preview(path: str, old: str, new: str, title: str) -> str:
    """It shows no neighbouring lines, which could hold a secret."""
    _, _, before, after = _edit(path, old, new)
    return "\n".join(unified_diff(before.splitlines(), after.splitlines(), path, path, n=0, lineterm=""))


propose_change.preview = _preview  # type: ignore[attr-defined]


def _edit(path: str, old: str, new: str) -> tuple[str, str, str, str]:
    """Returns the branch's commit, the file's blob, and its text before and after."""
    if path not in _manifests(head := _head()):
        raise ValueError(f"{path} is not one of list_manifests.")
    file = _github("GET", f"contents/{quote(path)}?ref={head}")
    before = base64.b64decode(file["content"]).decode()
    if (count := before.count(old)) != 1:
        raise ValueError(f"That text is in {path} {count} times. Give text that is there exactly once.")
    return head, file["sha"], before, before.replace(old, new)


def _head() -> str:
    return str(_github("GET", f"git/ref/heads/{BRANCH}")["object"]["sha"])


def _manifests(commit: str) -> list[str]:
    tree = _github("GET", f"git/trees/{commit}?recursive=1")
    if tree["truncated"]:
        raise ValueError("The repository has too many files for GitHub to list at once.")
    paths = (each["path"] for each in tree["tree"] if each["type"] == "blob")
    return [path for path in paths if path.startswith(FOLDER) and path.endswith((".yaml", ".yml"))]


def _github(method: str, path: str, **body: str) -> Any:
    api = os.environ.get("GITHUB_API_URL", "https://api.github.com")
    headers = {"Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}", "X-GitHub-Api-Version": "2022-11-28"}
    url = f"{api}/repos/{os.environ['GITOPS_REPOSITORY']}/{path}"
    answer = httpx.request(method, url, headers=headers, json=body or None, timeout=20)
    if not answer.is_success:
        raise RuntimeError(f"GitHub answered {answer.status_code}: {answer.text[:300]}")
    return answer.json()
