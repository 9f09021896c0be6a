import compileall
import os

import pytest

from selfrelease.sandbox.backends import WORKER
from tests.support.knowledge_base import DOUBLE_CASES, DOUBLE_WITH_A_BUG, KnowledgeBase
from tests.support.machine import lacking, sandbox_problem
from tests.support.scripted_model import ScriptedModel


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a timeout or a retry, which leaves a core free."""
    return os.cpu_count() + 1


def pytest_sessionstart():
    """As pip would. The sandbox cannot write, so it would compile its worker at every start."""
    compileall.compile_dir(WORKER, quiet=1)


@pytest.fixture(autouse=True)
def sealed_home(tmp_path, monkeypatch):
    """No test sees the developer's git settings, key or model."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("GIT_", "OPENAI_", "XDG_", "GITHUB_")):
            monkeypatch.delenv(name)
    for name in ("SELFRELEASE_MODEL", "SELFRELEASE_CACHE", "FORCE_COLOR", "EMAIL"):
        monkeypatch.delenv(name, raising=False)
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.setenv("SELFRELEASE_DEBUG", "1")
    return home


@pytest.fixture
def empty(tmp_path):
    """Its `gate` is a quick one. Screening takes several times as long, so its tests call `cli` for it."""
    return KnowledgeBase.create(tmp_path / "kb", ["--quick"])


@pytest.fixture
def kb(empty):
    """double() passes `zero` and `two`, and fails `negative`."""
    empty.commit({"functions/double.py": DOUBLE_WITH_A_BUG, "evals/cases/double.jsonl": DOUBLE_CASES})
    return empty


@pytest.fixture
def model(monkeypatch):
    server = ScriptedModel()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("SELFRELEASE_MODEL", "scripted")
    yield server
    server.close()


@pytest.fixture(params=["bubblewrap", "landlock"])
def sandbox(request):
    """The flags that choose each sandbox in turn."""
    if problem := sandbox_problem(request.param):
        lacking(problem)
    return "--sandbox", request.param
