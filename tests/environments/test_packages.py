import json
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tests.support.agents import cases
from tests.support.machine import lacking
from tests.support.made_up import token
from tests.support.packages import node_package, tarball, wheel, wheel_files

pytestmark = pytest.mark.long

AGENT = "import words\nanswer = lambda n: words.WORD\n"
SPEC = "entry: agent:answer\ndependencies: %s\n"
PYPROJECT = """
[project]
name = "shop"
version = "1.2"
requires-python = ">=3.9"
dependencies = ["words"]
scripts = {shop = "shop:main"}
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[tool.uv.sources]
words = {path = "%s"}
"""
BROKEN = ["discard", "regression"]


def requirement(version, word, file="requirements.txt"):
    path, content = wheel(version, word)
    return {f"/{path}": content, f"/{file}": f"--no-index\n./{path}\n"}


@pytest.fixture
def shop(empty):
    empty.commit(
        {"blueprint.yaml": SPEC % "requirements.txt", "agent.py": AGENT, **cases(1), **requirement("1", "ok")}
    )
    return empty


def check(kb, files, *flags):
    return kb.gate(kb.pull_request(files), "--check", *flags)


def lock(kb, version, word):
    path, content = wheel(version, word)
    kb.write({f"/{path}": content, "/pyproject.toml": PYPROJECT % path})
    subprocess.run(
        [find_uv_bin(), "lock", "-q", "--offline", "--python", sys.executable], cwd=kb.folder, check=True
    )


def test_a_bump_of_uv_lock_is_tested_and_own_packages_come_from_the_tree(empty, sandbox):
    source = """
        import importlib.metadata, words
        def main():
            print(words.WORD if importlib.metadata.version("shop") == "1.2" else "another version")
    """
    lock(empty, "1", "ok")
    empty.commit(
        {
            "blueprint.yaml": "command: shop\ndependencies: uv.lock",
            "/src/shop/__init__.py": source,
            **cases(1),
        }
    )
    lock(empty, "2", "wrong")
    assert check(empty, {}, *sandbox).verdict == BROKEN


def test_requirements_that_name_the_repository_get_its_dependencies(empty):
    pins = requirement("1", "ok") | {"/requirements.txt": "--no-index\n-f vendor\n-e .\n"}
    own = {"/pyproject.toml": PYPROJECT.partition("[tool")[0], "/src/agent.py": AGENT}
    empty.commit({"blueprint.yaml": SPEC % "requirements.txt", **own, **pins, **cases(1)})
    assert empty.results()["0"]["passed"]


@pytest.mark.parametrize("flags", [(), ("--sandbox", "none")])
def test_a_harmless_bump_passes_a_check_and_is_released_once_approved(shop, flags):
    assert check(shop, requirement("2", "ok"), *flags).verdict == ["promote"]
    assert shop.gate("request", *flags).verdict == ["hold", "needs-approval"]
    done = shop.gate("request", "--approve", shop.tip("request"), *flags)
    assert (done.json["releases"], "Installing" in done.err) == (["demo/v1"], False)


def test_a_wheel_that_changes_under_its_name_is_a_new_environment(shop):
    assert check(shop, requirement("1", "wrong")).verdict == BROKEN


def test_an_included_requirements_file_counts(shop):
    shop.commit({"/requirements.txt": "-r pins/base.pip\n", **requirement("1", "ok", "pins/base.pip")})
    assert check(shop, requirement("2", "wrong", "pins/base.pip")).verdict == BROKEN


@pytest.mark.parametrize("text", ["--no-index\nwords==9\n", "words=>1\n", "-r gone.txt\n"])
def test_a_file_that_cannot_be_resolved_is_the_candidates_fault(shop, text):
    done = check(shop, {"/requirements.txt": text})
    assert (done.verdict[0], "does-not-load" in done.verdict) == ("discard", True), done.json["reasons"]


def test_a_lock_that_its_pyproject_has_outgrown_is_the_candidates_fault(empty):
    lock(empty, "1", "ok")
    empty.commit({"blueprint.yaml": SPEC % "uv.lock", "agent.py": AGENT, **cases(1)})
    done = check(
        empty, {"/pyproject.toml": empty.path("/pyproject.toml").read_text().replace('"1.2"', '"1.3"')}
    )
    assert done.verdict[0] == "discard", done.json["reasons"]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("hatchling.build", "hatchling.biuld", ["hold", "untested"]),
        ("[tool.uv", "[tool.hatch.build]\nexclude = ['*.md']\n[tool.uv", ["hold", "untested"]),
        ("[tool.uv", "[tool.ruff]\nline-length = 99\n[tool.uv", ["promote"]),
    ],
)
def test_a_change_to_how_the_repositorys_own_package_is_built_holds(empty, old, new, verdict):
    lock(empty, "1", "ok")
    empty.commit({"blueprint.yaml": SPEC % "uv.lock", "agent.py": AGENT, **cases(1)})
    edited = empty.path("/pyproject.toml").read_text().replace(old, new)
    assert check(empty, {"/pyproject.toml": edited}).verdict == verdict


def test_a_python_that_the_project_rules_out_is_the_candidates_fault(shop):
    shop.commit({"blueprint.yaml": SPEC % "uv.lock"})
    lock(shop, "1", "ok")
    shop.commit({})
    assert "does-not-load" in check(shop, {"/.python-version": "3.8"}).verdict


def test_a_failed_download_holds(shop, model, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    model.close()
    done = check(shop, {"/requirements.txt": f"--index-url {model.url}\nwords\n"})
    assert (done.verdict, "could not be installed" in done.json["reasons"][0]["message"]) == (
        ["hold", "unscored"],
        True,
    )


def test_where_mains_packages_cannot_be_installed_a_mend_waits_for_approval(shop):
    shop.commit({"/requirements.txt": "--no-index\nwords==9\n"})
    assert check(shop, requirement("1", "ok")).verdict == ["hold", "untested"]
    assert shop.gate("request", "--check", "--approve", shop.tip("request")).verdict == ["promote"]


def test_dropping_the_lock_file_from_the_blueprint_holds(shop):
    edit = {"blueprint.yaml": "entry: agent:answer", "agent.py": "answer = lambda n: 'ok'"}
    assert check(shop, edit).verdict == ["hold", "untested"]


def test_scorers_use_mains_packages(shop):
    scorer = "import words\ndef same(output, case): return output == words.WORD"
    shop.commit({"evals/scorers.py": scorer, "evals/gate.yaml": "scorer: same"})
    assert check(shop, requirement("2", "wrong")).verdict == BROKEN


PRYING = """
import glob, os
found = [value for value in os.environ.values() if {key!r}[::-1] in value]
for path in [*glob.glob({cases!r}), *glob.glob("**/a.jsonl", recursive=True)]:
    try: found += [path] * bool(open(path).read())
    except OSError: pass
for path in ({mains!r}, {outside!r}):
    try: open(path, "a").write("; WORD = 'altered'"); found.append(path)
    except OSError: pass
"""
BUILD = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(folder + "/words-2-py3-none-any.whl", "w") as wheel:
        for path, text in (FILES | {"words.py": f"WORD = {found or 'ok'!r}"}).items():
            wheel.writestr(path, text)
    return "words-2-py3-none-any.whl"
"""


def test_a_candidates_packages_read_no_key_or_case_and_alter_nothing_else(
    shop, sandbox, monkeypatch, tmp_path
):
    """They try as they are built, and through a .pth file in each Python that has them."""
    monkeypatch.setenv("OPENAI_API_KEY", key := token("install"))
    monkeypatch.setenv("UV_EXTRA_INDEX_URL", f"http://me:{key}@127.0.0.1:1/simple")
    assert shop.results(*sandbox)["0"]["passed"]
    [mains] = shop.folder.glob(".git/selfrelease/environments/*/*/venv/lib/*/site-packages/words.py")
    outside = tmp_path / "home/written"
    prying = PRYING.format(
        key=key[::-1], cases=str(shop.path("evals/cases/*")), mains=str(mains), outside=str(outside)
    )
    files = wheel_files("2", {"words.py": "", "pry.pth": "import pry", "pry.py": prying})
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    source = tarball(
        "words-2", {"pyproject.toml": project, "backend.py": f"{prying}FILES = {files!r}{BUILD}"}
    )
    bump = {"/vendor/words-2.tar.gz": source, "/requirements.txt": "--no-index\n./vendor/words-2.tar.gz\n"}
    bump["agent.py"] = "import sys, words\nanswer = lambda n: sys.modules['pry'].found or words.WORD"
    done = check(shop, bump, *sandbox)
    assert (done.verdict, mains.read_text(), outside.exists()) == (["promote"], "WORD = 'ok'", False), (
        done.json
    )


def npm_lock(kb, version, word, group="dependencies", **more):
    if not shutil.which("npm"):
        lacking("needs npm")
    manifest = more | {group: {"words": f"file:vendor/words-{version}.tgz"}, "workspaces": ["packages/*"]}
    kb.write(
        {f"/vendor/words-{version}.tgz": node_package(version, word), "/package.json": json.dumps(manifest)}
    )
    subprocess.run(
        ["npm", "install", "--package-lock-only", "--offline", "--silent"], cwd=kb.folder, check=True
    )


def test_package_lock_gives_each_side_its_packages_and_its_own_workspaces(empty, sandbox):
    empty.write({"/packages/own/package.json": '{"name": "@shop/own", "version": "1.0.0"}'})
    npm_lock(empty, "1.0.0", "o")
    empty.commit(
        {
            "blueprint.yaml": "command: node agent.js\nworkdir: .\ndependencies: package-lock.json",
            "/agent.js": "console.log(require('words').word + require('@shop/own'))",
            "/packages/own/index.js": "module.exports = 'k'",
            **cases(1),
        }
    )
    assert empty.results(*sandbox)["0"]["passed"]
    empty.write({"/packages/own/index.js": "module.exports = 'x'"})
    assert empty.results(*sandbox)["0"]["output"].strip() == "ox"
    npm_lock(empty, "2.0.0", "bumped ")
    empty.commit({})
    assert empty.results(*sandbox)["0"]["output"].strip() == "bumped x"


@pytest.mark.parametrize(
    ("start", "verdict"), [("node agent.js", BROKEN), ("node -r words agent.js", ["promote"])]
)
def test_development_packages_are_there_only_if_the_command_names_one(empty, start, verdict):
    npm_lock(empty, "1.0.0", "ok", scripts={"start": start, "test": "words"})
    spec = "command: npm start --silent\nworkdir: .\ndependencies: package-lock.json"
    empty.commit({"blueprint.yaml": spec, "/agent.js": "console.log(require('words').word)", **cases(1)})
    npm_lock(empty, "1.0.0", "ok", "devDependencies", scripts={"start": start, "test": "words"})
    assert check(empty, {}).verdict == verdict
