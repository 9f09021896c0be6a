import contextlib
import subprocess
import sys
import tempfile
import textwrap
from functools import cache
from pathlib import Path

import pytest

from selfrelease.sandbox.choice import choose_backend
from selfrelease.sandbox.interpreter import Interpreter
from selfrelease.sandbox.sandbox import Sandbox
from selfrelease.sandbox.spec import SandboxSpec

LISTENERS = {"openai": {"OPENAI_BASE_URL": "http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "placeholder"}}
inspected = cache(Interpreter.inspect)


@pytest.fixture
def start(tmp_path):
    """Starts a sandbox on a tree of the given files."""
    with contextlib.ExitStack() as stack:

        def start(files, python=sys.executable, backend="auto", **settings):
            tree = Path(tempfile.mkdtemp(dir=tmp_path))
            for name, text in files.items():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_text(textwrap.dedent(text))
            interpreter = inspected(str(python))
            spec = SandboxSpec(
                choose_backend(backend, interpreter), interpreter, tree, listeners=LISTENERS, **settings
            )
            return stack.enter_context(contextlib.closing(Sandbox(spec)))

        yield start


@pytest.fixture
def environment(tmp_path):
    """The interpreter and the site-packages of a new virtual environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    return tmp_path / "venv/bin/python", packages
