"""Stores a knowledge base as this version writes it, with what this version says of it.

    python -m tests.compatibility.store NAME

Run it once for each new format. What is stored already is never made again.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.knowledge_base import (
    BENCHMARK_IDENTITY,
    BREAK,
    DOUBLE_CASES,
    DOUBLE_WITH_A_BUG,
    FIX,
    KnowledgeBase,
    feature,
)
from tests.support.roles import by_role
from tests.support.scripted_model import ScriptedModel
from tests.support.vowels import SCRIPTS

STORED = Path(__file__).parent / "stored"
READINGS = ["log", "show rc/bad", "show demo/v1", "show demo/v2", "show demo/v4", "blame negative", "verify"]


def live_through_a_history(kb):
    """A discard, a person's fix, a model's function, a feature, its rollback and a holdout score."""
    sealed = [{"id": "sealed", "function": "double", "args": [-50], "expected": -100}]
    kb.commit(
        {
            "functions/double.py": DOUBLE_WITH_A_BUG,
            "evals/cases/double.jsonl": DOUBLE_CASES,
            "evals/holdout/sealed.jsonl": sealed,
        }
    )
    assert kb.gate(kb.candidate(BREAK, name="bad")).code == 1
    assert kb.gate(kb.candidate(FIX, name="sign")).code == 0
    assert kb.cli("propose", "Count the vowels in a text", "--example", "count_vowels('Area') == 3").code == 0
    assert kb.gate("rc/count-vowels").code == 0
    assert kb.gate(kb.candidate(feature("one"), "feature", "one")).code == 0
    assert kb.cli("rollback", "demo/v3").code == 0
    assert kb.cli("holdout").code == 0


def main(name):
    model = ScriptedModel()
    model.script = by_role(**SCRIPTS)
    os.environ |= {**BENCHMARK_IDENTITY, "OPENAI_BASE_URL": model.url, "SELFRELEASE_MODEL": "scripted"}
    with tempfile.TemporaryDirectory() as scratch:
        kb = KnowledgeBase.create(Path(scratch, "kb"))
        live_through_a_history(kb)
        readings = {command: kb.cli(*command.split(), "--json").json for command in READINGS}
        (STORED / name).mkdir(parents=True)
        (STORED / name / "readings.json").write_text(json.dumps(readings, indent=1) + "\n")
        with (STORED / name / "history.fast-export").open("wb") as stream:
            subprocess.run(["git", "fast-export", "--all"], cwd=kb.folder, stdout=stream, check=True)
    model.close()


if __name__ == "__main__":
    main(sys.argv[1])
