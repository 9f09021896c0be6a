"""What lies beside the files that a case needs stays out of its reach. Every value here is made up."""

import json
import subprocess

import pytest

from selfrelease.sandbox import exposure, private_files

AGENT = """
    def readable(*paths):
        found = []
        for path in paths:
            try:
                found += [path] if "made-up" in open(path).read() else []
            except OSError:
                pass
        return found
"""
READABLE = {"kind": "callable", "module": "agent", "name": "readable"}


def plant(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("made-up")


def readable(running, root, names):
    found = running.run(READABLE, {"args": [str(root / name) for name in names]}, 60).output
    return [name for name in names if str(root / name) in found]


@pytest.mark.parametrize("install", ["pip", "pth"])
def test_an_editable_install_shows_its_code_only(start, sandbox, environment, install, tmp_path):
    (python, packages), project = environment, tmp_path / "project"
    needed = ["crm/__init__.py", "crm/prompts/system.txt", "crm/env.py"]
    private = [".env", ".git/config", ".npmrc", "crm/.env.local", "deploy/production.env"]
    plant(project, needed + private)
    if install == "pip":
        origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
        (packages / "crm-1.dist-info").mkdir()
        (packages / "crm-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    else:
        (packages / "crm.pth").write_text(str(project))
    running = start({"agent.py": AGENT}, python=python, backend=sandbox[1])
    assert readable(running, project, needed + private) == needed


def test_a_program_shows_its_installation_and_not_the_home_around_it(start, sandbox, tmp_path):
    home = tmp_path / "home"
    needed = ["bin/tool", "lib/tool.js", "ssl/cacert.pem"]
    private = [".env", "ssl/server.key", "etc/npmrc", "pip.conf"]
    plant(home, needed + private)
    running = start({"agent.py": AGENT}, backend=sandbox[1], programs=(home / "bin/tool",))
    assert readable(running, home, needed + private) == needed


def test_system_folders_show_no_settings_and_no_other_projects(start, sandbox, tmp_path, monkeypatch):
    root = tmp_path / "root"
    needed = ["etc/hosts", "etc/ssl/certs/ca.pem", "usr/share/zoneinfo/UTC", "usr/local/lib/libz.so"]
    private = ["etc/shadow", "etc/pip.conf", "etc/ssl/private/a.key", "etc/java-17/management/jmx.password"]
    private += ["usr/src/app/.env", "usr/local/etc/npmrc", "usr/etc/npmrc", "usr/local/pip.conf"]
    plant(root, needed + private)
    for module, name in [(exposure, "SYSTEM"), (private_files, "IN_THE_SYSTEM")]:
        paths = getattr(module, name)
        monkeypatch.setattr(module, name, (*paths, *(f"{root}{path}" for path in paths)))
    assert readable(start({"agent.py": AGENT}, backend=sandbox[1]), root, needed + private) == needed


def test_the_environment_of_another_process_is_closed(start, sandbox):
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, env={"KEY": "made-up"}) as other:
        running = start({"agent.py": AGENT}, backend=sandbox[1])
        assert running.run(READABLE, {"args": [f"/proc/{other.pid}/environ"]}, 60).output == []
