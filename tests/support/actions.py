"""Just enough of GitHub Actions to run our workflows' own `run:` steps, and its comment API on loopback.

Each `uses:` step is stood in for here. The composite action installs nothing: the tests' selfrelease runs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

REPOSITORY = "example/agent"
ACTION = Path(__file__).parents[2] / "action.yml"


class CommentApi(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _CommentHandler)
        self.comments, self.forbidden = [], False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, body, kind="Bot"):
        self.comments.append({"id": len(self.comments), "body": body, "user": {"type": kind}})


class _CommentHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        query = {name: int(value) for name, [value] in parse_qs(urlsplit(self.path).query).items()}
        self._answer(
            200, self.server.comments[(query["page"] - 1) * query["per_page"] :][: query["per_page"]]
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if self.server.forbidden or self.headers["Authorization"] != "Bearer job-token":
            return self._answer(403, {"message": "Resource not accessible by integration"})
        if (self.command, self.path) == ("POST", f"/repos/{REPOSITORY}/issues/7/comments"):
            self.server.add(body)
        else:
            self.server.comments[int(self.path.removeprefix(f"/repos/{REPOSITORY}/issues/comments/"))][
                "body"
            ] = body
        return self._answer(200, {})

    do_PATCH = do_POST

    def _answer(self, status, value):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *arguments):
        pass


def evaluate(expression, context):
    def as_python(found):
        if found[0].startswith("'"):
            return found[0]
        if found[0] in ("&&", "||", "always()"):
            return {"&&": " and ", "||": " or ", "always()": "True"}[found[0]]
        value = context
        for name in found[0].split("."):
            value = (value or {}).get(name)
        return repr(value or "")

    return eval(re.sub(r"'[^']*'|&&|\|\||always\(\)|[a-z][\w.-]*", as_python, expression).strip())


@dataclass
class Job:
    code: int
    log: str
    summary: str
    outputs: dict


class Actions:
    def __init__(self, remote, api):
        self._remote, self._api = remote, api
        self._store = Path(tempfile.mkdtemp(dir=remote.folder.parent))

    def run(self, name, event_name, event=None, inputs=None):
        """Runs main's copy of a workflow. Gives the jobs that were not skipped."""
        workflow = yaml.safe_load(self._remote.git("show", f"main:.github/workflows/selfrelease-{name}.yml"))
        assert event_name in workflow[True]  # which is how YAML reads `on`
        github = {
            "event_name": event_name,
            "event": event or {},
            "repository": REPOSITORY,
            "token": "job-token",
        }
        variables = {name: os.environ.get(name) for name in ("OPENAI_BASE_URL", "SELFRELEASE_MODEL")}
        context = {
            "github": github,
            "inputs": inputs,
            "vars": variables,
            "secrets": {"OPENAI_API_KEY": "sk-x"},
        }
        context["env"] = self._filled(workflow.get("env", {}), context)
        shutil.rmtree(self._store / "results", ignore_errors=True)
        jobs = {}
        for job_name, job in workflow["jobs"].items():
            context["needs"] = {name: {"outputs": each.outputs} for name, each in jobs.items()}
            is_ready = "needs" not in job or (job["needs"] in jobs and jobs[job["needs"]].code == 0)
            condition = job.get("if", "'yes'")
            if (is_ready or "always()" in condition) and evaluate(condition, context):
                jobs[job_name] = self._job(job, context)
        return jobs

    def _job(self, job, context):
        temp = Path(tempfile.mkdtemp(dir=self._store))
        (temp / "event.json").write_text(json.dumps(context["github"]["event"]))
        (temp / "summary.md").touch()
        (temp / "outputs").touch()
        context = {**context, "runner": {"temp": str(temp)}}
        machine = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(temp),
            "RUNNER_TEMP": str(temp),
            "GITHUB_API_URL": f"http://127.0.0.1:{self._api.server_port}",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": "maintainer",
            "GITHUB_OUTPUT": str(temp / "outputs"),
            "GITHUB_EVENT_PATH": str(temp / "event.json"),
            "GITHUB_STEP_SUMMARY": str(temp / "summary.md"),
        }
        log, code, clone, cached = "", 0, None, None
        for step in job["steps"]:
            action, given = (
                step.get("uses", "").partition("@")[0],
                self._filled(step.get("with", {}), context),
            )
            if action == "actions/checkout" and "path" not in given:
                clone = self._checkout(given, may_write=job["permissions"]["contents"] == "write")
            elif action == "actions/cache":
                cached = clone.folder / given["path"]
                _copy(self._store / "cache", cached)
            elif action == "actions/upload-artifact":
                _copy(Path(given["path"]), self._store / given["name"])
            elif action == "actions/download-artifact":
                code = int(not _copy(self._store / given["name"], Path(given["path"])))
            elif action != "actions/checkout":
                script = step.get("run") or yaml.safe_load(ACTION.read_text())["runs"]["steps"][-1]["run"]
                variables = {**machine, **context["env"], **self._filled(step.get("env", {}), context)}
                done = subprocess.run(
                    ["bash", "-ec", script], cwd=clone.folder, env=variables, capture_output=True, text=True
                )
                log, code = log + done.stdout + done.stderr, done.returncode
            if code:
                break
        if cached and not code:
            _copy(cached, self._store / "cache")
        written = dict(line.split("=", 1) for line in (temp / "outputs").read_text().splitlines())
        context["steps"] = {step["id"]: {"outputs": written} for step in job["steps"] if "id" in step}
        return Job(
            code, log, (temp / "summary.md").read_text(), self._filled(job.get("outputs", {}), context)
        )

    def _checkout(self, given, may_write):
        clone = self._remote.detached_clone()
        if given["ref"] == "main":
            clone.git("switch", "-q", "main")
        else:
            clone.git("fetch", "origin", given["ref"])
            clone.git("switch", "-q", "--detach", given["ref"])
        if not (may_write and given["persist-credentials"] == "True"):
            clone.git("remote", "set-url", "--push", "origin", str(self._store / "no-credential"))
        return clone

    def _filled(self, values, context):
        return {
            name: re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context)), str(value))
            for name, value in values.items()
        }


def _copy(source, target):
    return source.exists() and shutil.copytree(source, target, dirs_exist_ok=True)
