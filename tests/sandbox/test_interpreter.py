import json
import os
import subprocess
import sys

import pytest

from selfrelease.sandbox.interpreter import Interpreter, files_fingerprint


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def packages(tmp_path):
    """The site-packages of a new environment, in which `project` is an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
    write(packages / "project-1.dist-info/direct_url.json", json.dumps(origin))
    return packages


def test_the_fingerprint_follows_installed_files_and_not_caches(packages, tmp_path):
    project = tmp_path / "project"
    installed = [packages / "a/b/c.py", packages / "a/.libs/c.so", project / "my-prompts/system.txt"]
    ignored = [packages / "a/__pycache__/c.pyc", project / ".git/index", project / "env/pyvenv.cfg"]
    for path in installed + ignored:
        write(path, "before")

    def changes_it(path):
        before = Interpreter.inspect(str(tmp_path / "venv/bin/python")).fingerprint
        write(path, "after")
        return Interpreter.inspect(str(tmp_path / "venv/bin/python")).fingerprint != before

    assert [path for path in installed + ignored if changes_it(path)] == installed


def test_size_time_and_name_each_count_through_links(tmp_path):
    file, modules = tmp_path / "store/index.js", tmp_path / "node_modules"
    write(file, "1")
    modules.mkdir()
    for name, target in {"package": file.parent, "loop": modules, "broken": tmp_path / "absent"}.items():
        (modules / name).symlink_to(target)
    seen = []
    for text, time in [("1", 1), ("2", 2), ("22", 2)]:
        file.write_text(text)
        os.utime(file, (time, time))
        seen.append(files_fingerprint([modules]))
    file.rename(file.with_name("main.js"))
    assert len({*seen, files_fingerprint([modules]), files_fingerprint([modules])}) == 4
