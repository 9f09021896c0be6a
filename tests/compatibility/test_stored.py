"""What an earlier release stored still opens, whole."""

import json
import subprocess

import pytest

from selfrelease import KnowledgeBase
from tests.compatibility.store import STORED
from tests.support.knowledge_base import feature


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture
def old(empty, stored):
    with (stored / "history.fast-export").open("rb") as stream:
        subprocess.run(["git", "fast-import", "--quiet"], cwd=empty.folder, stdin=stream, check=True)
    empty.git("reset", "-q", "--hard")
    return empty


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def test_its_records_read_as_they_did(old, stored):
    for command, then in json.loads((stored / "readings.json").read_text()).items():
        assert without_new_keys(old.cli(*command.split(), "--json").json, then) == then, command


def test_its_tools_run_and_it_goes_on_releasing(old):
    with KnowledgeBase(old.folder) as tools:
        assert tools.call("count_vowels", text="Ouagadougou") == 8
    assert old.gate(old.candidate(feature("later"), "feature", "later")).json["releases"] == ["demo/v5"]
    assert old.cli("holdout", "--json").json["looks"] == 2
    assert old.cli("restore", "rc/bad").code == 0
    assert old.cli("verify").code == 0
