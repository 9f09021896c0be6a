"""Reports a verdict to the job that is running: its step summary, and one comment on its pull request."""

import itertools
import json
import os
import urllib.request
from pathlib import Path
from typing import Any

from selfrelease.core.errors import InputError

MARKER = "<!-- selfrelease -->\n"
PAGE_SIZE = 100
TIMEOUT_SECONDS = 30


def report(markdown: str) -> str | None:
    """Gives a warning if there is no comment. The summary is written first, so it always has the verdict."""
    with open(summary_path(), "a", encoding="utf-8") as summary:
        summary.write(markdown)
    event = os.environ.get("GITHUB_EVENT_PATH")
    number = json.loads(Path(event).read_bytes()).get("pull_request", {}).get("number") if event else None
    try:
        if number:
            _comment(int(number), MARKER + markdown)
    except (OSError, ValueError) as error:
        return f"No comment could be written ({error}), so the verdict is in the step summary only."
    return None


def set_output(name: str, value: object) -> None:
    """For later steps and jobs, as JSON."""
    if path := os.environ.get("GITHUB_OUTPUT"):
        with open(path, "a", encoding="utf-8") as outputs:
            outputs.write(f"{name}={json.dumps(value)}\n")


def summary_path() -> str:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        return path
    raise InputError("--github works inside a GitHub Actions job", "Elsewhere, use --markdown FILE.")


def _comment(number: int, body: str) -> None:
    for page in itertools.count(1):
        comments = _call("GET", f"issues/{number}/comments?per_page={PAGE_SIZE}&page={page}")
        for comment in comments:
            # Anyone can paste the marker, and a comment that they can edit must not pass for the verdict.
            if (comment["user"] or {}).get("type") == "Bot" and (comment["body"] or "").startswith(MARKER):
                _call("PATCH", f"issues/comments/{int(comment['id'])}", {"body": body})
                return
        if len(comments) < PAGE_SIZE:
            _call("POST", f"issues/{number}/comments", {"body": body})
            return


def _call(method: str, path: str, body: dict[str, str] | None = None) -> Any:
    api, repository, token = (os.environ.get(f"GITHUB_{name}") for name in ("API_URL", "REPOSITORY", "TOKEN"))
    if not (api and repository and token):
        raise ValueError("GITHUB_API_URL, GITHUB_REPOSITORY or GITHUB_TOKEN is not set")
    request = urllib.request.Request(
        f"{api}/repos/{repository}/{path}",
        data=json.dumps(body).encode() if body else None,
        headers={"Accept": "application/vnd.github+json", "Content-Type": "application/json"},
        method=method,
    )
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        return json.load(response)
