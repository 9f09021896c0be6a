import json
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest

from selfrelease.core.cache import Cache
from tests.support import kills
from tests.support.knowledge_base import BREAK, FIX, feature
from tests.support.machine import lacking, sandbox_problem


@pytest.mark.parametrize("when", [*kills.STAGES, 0.9, 1.6])
def test_a_killed_gate_loses_nothing_and_the_same_command_finishes(tmp_path, when):
    has_moved = kills.kill_and_rerun(kills.prepare(tmp_path / "kb"), when)
    assert when not in kills.STAGES or has_moved == (when == "committed")


def test_a_discard_is_recorded_once_however_often_it_is_asked_for(kb):
    branch = kb.candidate(BREAK)
    kb.git("switch", "-q", branch)
    assert [kb.gate(branch).code for _ in range(2)] == [1, 1]
    assert len(kb.cli("log", "--json").json["decisions"]) == 1


def test_an_old_verdict_is_not_given_again_once_main_has_moved(kb):
    kb.gate(kb.candidate(FIX))
    kb.commit(BREAK)
    assert "no branch" in kb.gate("rc/change").complaint


def test_eight_gates_at_once_lose_no_decision_and_release_only_what_they_tested(kb):
    branches = [kb.candidate(feature(f"f{n}"), "feature", f"f{n}") for n in range(4)]
    branches += [kb.candidate(BREAK, name=f"bad{n}") for n in range(4)]
    gates = [kb.spawn("gate", "--json", branch) for branch in branches]
    verdicts = [json.loads(gate.communicate()[0]) for gate in gates]
    assert [each["verdict"] for each in verdicts[4:]] == ["discard"] * 4
    promoted = [each for each in verdicts if each["verdict"] == "promote"]
    held = [each["reasons"][0]["code"] for each in verdicts if each["verdict"] == "hold"]
    assert promoted
    assert held == ["main-moved"] * (4 - len(promoted))
    assert all(kb.tip(each["releases"][0] + "^{tree}") == each["tree"] for each in promoted)
    assert len(kb.cli("log", "--json").json["decisions"]) == 4 + len(promoted)
    assert (kb.cli("verify").code, kb.git("status", "--porcelain")) == (0, "")


def test_ctrl_c_says_so_and_keeps_what_was_bought(empty, model):
    cases = [{"input": word, "expected": "ok"} for word in ("first", "second")]
    empty.commit({"prompts/system.md": "Old.", "evals/cases/a.jsonl": cases})
    branch = empty.candidate({"prompts/system.md": "New."}, "refactor")
    reached, over = threading.Event(), threading.Event()
    model.script = lambda request: "ok" if request.last == "first" else (reached.set(), over.wait(), "ok")[-1]
    before, gate = empty.refs(), empty.spawn("gate", branch, "-j1")
    assert reached.wait(kills.PATIENCE_SECONDS)
    gate.send_signal(signal.SIGINT)
    assert ("Interrupted" in gate.communicate()[1], gate.returncode, empty.refs()) == (True, 130, before)
    over.set()
    assert empty.gate(branch).json["usage"]["model_calls"] == 2


FULL_DISK = """
cp -a "$1" /mnt/kb && cd /mnt/kb && {warm}
cat /dev/zero > /mnt/filler 2>/dev/null
"$2" -m selfrelease gate rc/change --sandbox none; echo "exit $?" >&2
rm /mnt/filler && git fsck && git diff --exit-code main@{{0}} "$3"
"$2" -m selfrelease gate rc/change --sandbox none --json
"""


@pytest.mark.parametrize("warm", ["true", "export SELFRELEASE_CACHE=/tmp/cache"], ids=["cache", "git"])
def test_a_full_disk_gets_a_clear_message_and_loses_nothing(kb, tmp_path, warm):
    if problem := sandbox_problem("bubblewrap"):
        lacking(problem)
    kb.candidate(FIX)
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", "/mnt"]
    script = FULL_DISK.format(warm=warm.replace("/tmp", str(tmp_path)))
    done = subprocess.run(
        [*small_disk, "sh", "-c", script, "sh", kb.folder, sys.executable, kb.tip()],
        capture_output=True,
        text=True,
    )
    complaint, status = [line for line in done.stderr.splitlines() if line.startswith(("error", "exit"))]
    assert ("space" in complaint, "bug" in complaint, status) == (True, False, "exit 2"), done.stderr
    assert json.loads(done.stdout)["releases"] == ["demo/v1"]


def test_a_damaged_value_is_a_miss_and_a_damaged_file_names_its_fix(kb):
    branch, file = kb.candidate(FIX), kb.path("/.git/selfrelease/cache/cache.sqlite")
    kb.gate(branch, "--dry-run")
    with sqlite3.connect(file) as database:
        database.execute("""UPDATE kept SET value = CAST('{"output": 1}' AS BLOB)""")
    database.close()
    done = kb.gate(branch, "--dry-run")
    assert (done.verdict, done.json["usage"]["cached_runs"]) == (["promote"], 0)
    file.write_bytes(b"garbage" * 1000)
    assert "selfrelease cache --clear" in kb.gate(branch).complaint
    assert kb.cli("cache", "--clear", "--json").json["entries"] == 0
    assert kb.gate(branch).verdict == ["promote"]


def test_the_cache_drops_its_oldest_entries_down_to_its_limit(kb):
    folder = kb.path("/.git/selfrelease/cache")
    cache = Cache(folder)
    cache.put_many({str(n): bytes(10_000) for n in range(300)})
    cache.close()
    assert 2**20 < kb.cli("cache", "--prune", 2, "--json").json["bytes"] <= 2 * 2**20
    kb.commit({"/selfrelease.yaml": "cache_mb: 1\n"})
    kb.results()
    cache = Cache(folder)
    assert (cache.size().bytes <= 2**20, cache.get("0"), cache.get("299")) == (True, None, bytes(10_000))
    cache.close()
