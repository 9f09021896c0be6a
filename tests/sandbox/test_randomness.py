"""Each case must draw what it would draw in a process of its own."""

import random
import subprocess
import sys

import pytest

AGENT = {"kind": "callable", "module": "agent", "name": "answer"}
# The parts of numpy.random that the worker knows, as numpy is not a dependency.
NUMPY = """
    import array, os, sys, types
    class BitGenerator:
        def __init__(self, seed=None):
            self.state = int.from_bytes(os.urandom(6), "big") if seed is None else seed
        def random(self):
            self.state += 1
            return self.state
    default_rng, _global = BitGenerator, BitGenerator()
    seed, random = _global.__init__, _global.random
    get_state = lambda: ("MT19937", array.array("q", [_global.state]), 0)
    _rand = types.SimpleNamespace(_bit_generator=_global)
    sys.modules["numpy.random.mtrand"] = sys.modules[__name__]
"""
LIBRARIES = {
    "numpy/__init__.py": "from . import random",
    "numpy/random.py": NUMPY,
    "fakes.py": "import numpy, random\nrng, bits = random.Random(), numpy.random.default_rng()",
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "numpy").mkdir()
    for name, source in LIBRARIES.items():
        (packages / name).write_text(source.replace("\n    ", "\n"))
    return folder / "bin/python"


@pytest.fixture(params=[(), ("fakes",)], ids=["imported", "preloaded"])
def draws(request, start, python):
    def draws(at_import, in_case):
        source = f"import numpy, os, random, secrets, uuid\n{at_import}\nanswer = lambda: {in_case}"
        sandbox = start({"agent.py": source}, python, preload=request.param)
        results = list(sandbox.run_many(AGENT, [{}] * 3, 60, None))
        assert [result.failure for result in results] == [None] * 3
        return [result.output for result in results]

    return draws


@pytest.mark.parametrize(
    ("at_import", "in_case"),
    [
        ("", "random.random()"),
        ("", "numpy.random.random()"),
        ("rng = random.Random()", "rng.random()"),
        ("rng = numpy.random.default_rng()", "rng.random()"),
        ("import fakes", "fakes.rng.random()"),
        ("import fakes", "fakes.bits.random()"),
        ("drawn = random.random()", "drawn"),
        ("drawn = random.Random().random()", "drawn"),
        ("drawn = numpy.random.random()", "drawn"),
        ("drawn = numpy.random.default_rng().random()", "drawn"),
        ("drawn = uuid.uuid4().hex", "drawn"),
        ("drawn = os.urandom(8).hex()", "drawn"),
        ("drawn = secrets.token_hex()", "drawn"),
    ],
)
def test_unseeded_draws_differ_from_case_to_case(draws, at_import, in_case):
    assert len(set(draws(at_import, in_case))) == 3


@pytest.mark.parametrize(
    ("at_import", "in_case", "first"),
    [
        ("random.seed(42)", "random.random()", random.Random(42).random()),
        ("rng = random.Random(42)", "rng.random()", random.Random(42).random()),
        ("numpy.random.seed(42)", "numpy.random.random()", 43),
    ],
)
def test_a_seed_set_at_import_holds_in_every_case(draws, at_import, in_case, first):
    assert draws(at_import, in_case) == [first] * 3


def test_a_seed_set_by_a_conftest_holds_in_its_tests(start):
    test = f"import random\ndef test_a(): assert random.random() == {random.Random(42).random()}"
    files = {"tests/conftest.py": "import random\nrandom.seed(42)", "tests/test_a.py": test}
    subject = {"kind": "tests", "folder": "tests", "file": "test_a.py"}
    results = start(files, preload=("pytest",)).run_many(
        subject, [{"test": "test_a.py::test_a"}] * 2, 60, None
    )
    assert [result.output for result in results] == ["passed"] * 2


def test_importing_numpy_keeps_one_import_for_all_cases(draws):
    assert len(set(draws("import time\nimported = time.monotonic_ns()", "imported"))) == 1


@pytest.mark.parametrize("preload", [(), ("openai", "pytest")])
def test_ordinary_imports_keep_one_import_for_all_cases(start, preload):
    source = """
        import asyncio, multiprocessing, openai, pytest, random, secrets, tempfile, time, uuid
        client, folder, dice = openai.OpenAI(), tempfile.gettempdir(), random.SystemRandom()
        imported = time.monotonic_ns()
        answer = lambda: imported
    """
    first, second = start({"agent.py": source}, preload=preload).run_many(AGENT, [{}] * 2, 60, None)
    assert first.output == second.output is not None


def test_a_test_file_is_collected_once_for_all_its_tests(start):
    test = "import random, time\nimported = time.monotonic_ns()\ndef test_a(): print(imported)"
    subject = {"kind": "tests", "folder": "tests", "file": "test_a.py"}
    sandbox = start({"tests/test_a.py": test}, preload=("pytest",))
    first, second = sandbox.run_many(subject, [{"test": "test_a.py::test_a"}] * 2, 60, None)
    assert first.printed == second.printed != ""


# PyTorch is too large for these tests. This has its generator's interface, and keeps its state out of sight.
TORCH = """
import os
class Generator:
    def seed(self): self.state = [os.getpid()]
    def tolist(self): return list(self.state)
default_generator = Generator()
default_generator.seed()
get_rng_state = lambda: default_generator
def manual_seed(seed): default_generator.state = [seed]
"""


@pytest.mark.parametrize(("at_import", "different"), [("", 3), ("torch.manual_seed(42)", 1)])
def test_pytorchs_generator_is_as_in_a_fresh_process(start, at_import, different):
    source = f"import torch\n{at_import}\nanswer = lambda: torch.get_rng_state().tolist()[0]"
    results = start({"torch.py": TORCH, "agent.py": source}).run_many(AGENT, [{}] * 3, 60, None)
    assert len({result.output for result in results} - {None}) == different
