"""A real git repository, driven as a user would drive it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

from click.testing import CliRunner

from selfrelease.cli.main import selfrelease

BENCHMARK_IDENTITY = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "benchmark"), ("EMAIL", "benchmark@selfrelease.invalid"))
}
DOUBLE_WITH_A_BUG = "def double(n):\n    return abs(n) * 2\n"
DOUBLE = "def double(n):\n    return n * 2\n"
DOUBLE_CASES = [
    {"id": "zero", "function": "double", "args": [0], "expected": 0},
    {"id": "two", "function": "double", "args": [2], "expected": 4},
    {"id": "negative", "function": "double", "args": [-3], "expected": -6},
]


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def verdict(self):
        """The outcome, then the codes of its reasons."""
        return [self.json["verdict"], *(reason["code"] for reason in self.json["reasons"])]

    @property
    def flips(self):
        [only] = self.json["blueprints"].values()
        return only

    @property
    def complaint(self):
        assert self.code == 2, self
        assert len(self.err.splitlines()) == 1, self.err
        return self.err


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def invoke(*arguments, stdin=None):
    result = CliRunner().invoke(selfrelease, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    return Finished(result.exit_code, result.stdout, result.stderr)


class KnowledgeBase:
    """Paths are from the folder of the blueprint `demo`, or from the root if they start with a slash."""

    command = f"{sys.executable} -m selfrelease"

    def __init__(self, folder, gate_flags=()):
        self.folder, self.gate_flags = folder, gate_flags

    @classmethod
    def create(cls, folder, gate_flags=()):
        folder.mkdir()
        created = cls(folder, gate_flags)
        created.git("init", "-q", "-b", "main")
        return created

    def git_bytes(self, *arguments):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def git(self, *arguments):
        return self.git_bytes(*arguments).decode().replace("\r\n", "\n").strip()

    def path(self, name):
        return self.folder / (name[1:] if name.startswith("/") else f"blueprints/demo/{name}")

    def write(self, files):
        for name, content in files.items():
            path = self.path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_text(jsonl(content) if isinstance(content, list) else textwrap.dedent(content))

    def commit(self, files, message="Edit"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", message)
        return self.tip("HEAD")

    def candidate(self, files, kind="fix", name="change", intent="", message="Edit"):
        self.git("switch", "-qc", f"rc/{name}", "main")
        declared = {f"intents/{name}.yaml": f"kind: {kind}\nsummary: The {name}\n{intent}"}
        self.commit({**declared, **files}, message)
        self.git("switch", "-q", "main")
        return f"rc/{name}"

    def pull_request(self, files, name="request"):
        """A branch that declares no intent."""
        self.git("switch", "-qC", name, "main")
        self.commit(files)
        self.git("switch", "-q", "main")
        return name

    def merge(self, branch, how="squash"):
        """As GitHub's three buttons do it. Each makes new commits."""
        if how == "squash":
            self.git("merge", "-q", "--squash", branch)
            self.git("commit", "-qm", f"Squash {branch}")
        elif how == "rebase":
            self.git("cherry-pick", "-x", f"main..{branch}")
        else:
            self.git("merge", "-q", "--no-ff", "--no-edit", branch)
        return self.tip()

    def release(self, *arguments):
        return self.cli("release", "--json", *self.gate_flags, *arguments)

    def statuses(self):
        """Each tag's, as `log` gives them."""
        return {
            tag: each["status"]
            for each in self.cli("log", "--json").json["decisions"]
            for tag in each["releases"]
        }

    def tip(self, ref="refs/heads/main"):
        return self.git("rev-parse", ref)

    def refs(self):
        return self.git("for-each-ref")

    def record(self, path):
        return self.git("show", f"selfrelease/audit:{path}")

    def cli(self, *arguments, stdin=None):
        return invoke("-C", self.folder, *arguments, stdin=stdin)

    def gate(self, *arguments):
        return self.cli("gate", "--json", *self.gate_flags, *arguments)

    def results(self, *arguments):
        return {case["id"]: case for case in self.cli("run", "--json", *arguments).json["cases"]}

    def spawn(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, "-m", "selfrelease", "-C", self.folder, *arguments],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


FIX = {"functions/double.py": DOUBLE}
BREAK = {"functions/double.py": "def double(n):\n    return -abs(n) * 2\n"}


def feature(name):
    """A new function, with a case that it passes."""
    case = {"id": name, "function": name, "args": [], "expected": 1}
    return {f"functions/{name}.py": f"def {name}():\n    return 1\n", f"evals/cases/{name}.jsonl": [case]}
