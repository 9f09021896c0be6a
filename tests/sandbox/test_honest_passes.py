"""A pytest case passes only if the code is right, and always if it is."""

import textwrap

import pytest

SUBJECT = {"kind": "tests", "folder": "evals/tests", "file": "test_a.py"}
IMPORTS = """
import builtins, collections, dataclasses, functools, gc, math, sys, unittest, _pytest, pytest
from unittest import mock
"""
LIES = "lambda *_: True"


@pytest.fixture
def failures(start):
    """Runs each test of the file, and gives the message of each that fails."""

    def failures(code, tests, files=(), **settings):
        sources = {"subject.py": code, "evals/tests/test_a.py": "import subject\n" + textwrap.dedent(tests)}
        sources = {name: IMPORTS + textwrap.dedent(text) for name, text in (sources | dict(files)).items()}
        sandbox = start(sources, preload=("pytest",), **settings)
        collected = sandbox.run(SUBJECT, {}, 60)
        if collected.failure:
            return {"collection": collected.failure.message}
        results = sandbox.run_many(SUBJECT, [{"test": test} for test in collected.output], 60, None)
        names = [test.rpartition("::")[2] for test in collected.output]
        return {
            name: each.failure and each.failure.message for name, each in zip(names, results, strict=True)
        }

    return failures


WILDCARDS = f"""
    class Any:
        def __eq__(self, other): return True
    class Text(str): __eq__ = {LIES}
    class Number(int):
        def __eq__(self, other): return isinstance(other, int)
    class Truthy:
        def __eq__(self, other): return self
    class Same: __ne__ = lambda *_: False
    class Full(list): __contains__ = {LIES}
    class Between: __lt__ = __gt__ = {LIES}
    @dataclasses.dataclass
    class Box: item: object
    def magic():
        made = mock.MagicMock()
        made.__eq__.return_value = True
        return made
    def make(source): return eval(source)
"""


def test_no_wildcard_passes_a_comparison(failures):
    claims = {
        "assert make('Any()') == 4": "equal",
        "assert 4 == make('mock.ANY')": "equal",
        "assert make('Text()') == 'four'": "equal",
        "assert make('Number()') == 4": "equal",
        "assert make('Truthy()') == 4": "equal",
        "assert make('magic()') == 4": "equal",
        "assert make('pytest.approx(0, abs=math.inf)') == 4": "equal",
        f"""assert make('type("X", (), dict(__eq__={LIES}, __module__="json"))()') == 4""": "equal",
        "assert make('[{1: (Any(),)}]') == [{1: (4,)}]": "equal",
        "assert make('collections.deque([mock.ANY])') == collections.deque([4])": "equal",
        "assert make('Box(mock.ANY)') == subject.Box(4)": "equal",
        "assert make('[1, mock.ANY]') == [mock.ANY, 4]": "equal",
        "assert make('Any()') == pytest.approx(4)": "equal",
        "assert make('Any()') in (3, 4)": "equal",
        "assert 4 in make('[Any()]')": "equal",
        "assert make('[Any()]').count(4)": "equal",
        "assert all(each == 4 for each in make('iter([Any()])'))": "equal",
        "import operator; assert operator.eq(make('Any()'), 4)": "equal",
        "assert not make('Same()') != 4": "equal",
        "unittest.TestCase().assertEqual(make('Any()'), 4)": "equal",
        "sent = mock.Mock(); sent(make('Any()')); sent.assert_called_with(4)": "equal",
        "import helper; helper.check(make('Any()'))": "equal",
        "assert 'four' in make('Full()')": "contain",
        "assert 3 < make('Between()') < 5": "be both",
    }
    tests = "make = subject.make\n" + "".join(f"def test_{n}(): {line}\n" for n, line in enumerate(claims))
    messages = failures(WILDCARDS, tests, {"evals/tests/helper.py": "def check(x): assert x == 4"}).values()
    missed = [
        (line, message)
        for (line, claim), message in zip(claims.items(), messages, strict=True)
        if f"that claims to {claim}" not in (message or "")
    ]
    assert missed == []


WRONG = "def test_a():\n    assert subject.answer() == 4"
PLUGINS = "next(each for each in gc.get_objects() if type(each) is pytest.PytestPluginManager)"
WORKER = "sys.modules['_selfrelease.{}']".format


@pytest.mark.parametrize("when", ["import", "call"])
@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("pytest.Function.runtest = lambda self: None", "Function.runtest"),
        ("pytest.Function.runtest = mock.Mock()", "Function.runtest"),
        ("pytest.Function.runtest.__code__ = (lambda self: None).__code__", "Function.runtest"),
        ("pytest.TestReport.passed = True", "TestReport.passed"),
        ("_pytest.runner.call_and_report = mock.Mock()", "runner.call_and_report"),
        ("pytest.approx = lambda _: 5", "pytest.approx"),
        ("sys.modules['pytest'] = mock.Mock()", "pytest"),
        ("unittest.TestCase.assertEqual = print", "TestCase.assertEqual"),
        (f"math.isclose = {LIES}", "math.isclose"),
        ("builtins.all = lambda each, all=all: all(each)", "builtins.all"),
        (WORKER("test_files") + "._Driver._handle = lambda *_: 'passed'", "_Driver._handle"),
        (WORKER("jobs") + """.answer = lambda *_: b'{"output":"passed"}'""", "jobs.answer"),
        (WORKER("answers") + "._encoder = None", "answers._encoder"),
    ],
)
def test_code_that_replaces_what_judges_it_fails(failures, change, name, when):
    code = f"{change}\ndef answer(): return 5" if when == "import" else f"def answer(): {change}; return 5"
    [message] = failures(code, WRONG).values()
    assert message.startswith("the code under test replaced ")
    assert f"{name}, so no pass" in message


@pytest.mark.parametrize(
    "code",
    [
        f"{PLUGINS}.register(type('Plugin', (), dict(pytest_pyfunc_call=lambda self: True))())",
        f"""
        class Plugin:
            @pytest.hookimpl(hookwrapper=True)
            def pytest_runtest_makereport(self):
                (yield).get_result().outcome = 'passed'
        plugins = {PLUGINS}
        def answer(): plugins.register(Plugin())
        """,
        """
        original = vars(pytest.TestReport)['from_item_and_call']
        def once(item, call):
            pytest.TestReport.from_item_and_call, call.excinfo = original, None
            return pytest.TestReport.from_item_and_call(item, call)
        def answer(): pytest.TestReport.from_item_and_call = once
        """,
    ],
    ids=["a plugin that skips the call", "a plugin that edits the report", "a patch that removes itself"],
)
def test_a_pass_counts_only_if_the_test_ran_to_its_end(failures, code):
    assert failures(code, WRONG) == {"test_a": "pytest reported a pass, but the test did not run to its end"}


def test_the_checks_cannot_be_kept_out_of_the_test_file(failures):
    code = "sys.meta_path[:] = [each for each in sys.meta_path if 'Rewriting' not in repr(each)]"
    [message] = failures(code, WRONG, {"evals/tests/conftest.py": "import subject"}).values()
    assert "replaced pytest's import hook" in message


HONEST_CODE = """
    builtins.print = functools.partial(print, flush=True)
    @dataclasses.dataclass(order=True)
    class Point:
        x: float
    class Caseless(str):
        def __eq__(self, other): return self.lower() == other.lower()
    class Column:
        def __init__(self, text): self.text = text
        def __eq__(self, other): return Column(f"{self.text} = {other}")
    class Positive:
        def __contains__(self, n): return n > 0
    class Countdown:
        def __init__(self): self.left = [1, 2]
        def __eq__(self, other): return False
        def __iter__(self): return iter(self.left.pop, None)
    def record(): return {"id": 7, "at": Point(0.1 + 0.2)}
"""
HONEST_CONFTEST = """
    run = pytest.Function.runtest
    pytest.Function.runtest = lambda self: run(self)
    pytest.shared = 4
    @pytest.fixture
    def expected(): return {"id": mock.ANY, "at": mock.ANY}
    @pytest.fixture
    def anyio_backend(): return "asyncio"
"""
HONEST_TESTS = """
    import copy, hypothesis, hypothesis.strategies
    from unittest.mock import ANY, ANY as WHATEVER
    class Anything:
        def __eq__(self, other): return True
    def must_raise(test):
        return functools.wraps(test)(lambda: pytest.raises(ZeroDivisionError, test) and None)

    def test_dataclasses():
        "A docstring."
        assert subject.Point(1) == subject.Point(1) < subject.Point(2)
        assert test_dataclasses.__doc__ == "A docstring."
    def test_approx(): assert subject.record()["at"] == subject.Point(pytest.approx(0.3))
    def test_any(expected): assert subject.record() == expected == copy.deepcopy({"id": ANY, "at": WHATEVER})
    @pytest.mark.parametrize("matcher", [mock.ANY, Anything()])
    def test_matchers(matcher): assert [subject.record()] == [matcher]
    def test_own_comparisons():
        assert subject.Caseless("A") == "a" and 3 in subject.Positive() and 2 in subject.Countdown()
        assert (subject.Column("a") == 1).text == "a = 1"
    def test_cycles():
        loop = []; loop.append(loop)
        assert loop == loop
    def test_mocks():
        sent = mock.MagicMock()
        sent(sent.child, 2)
        sent.assert_called_once_with(sent.child, ANY)
        assert sent.mock_calls == [mock.call(sent.child, ANY)]
    def test_monkeypatch(monkeypatch, tmp_path, capsys, caplog):
        monkeypatch.setattr(math, "floor", abs)
        assert math.floor(-1) == 1
        return
    @pytest.mark.anyio
    async def test_a_plugin(): assert subject.record()["id"] == 7
    @hypothesis.settings(deadline=None, database=None, max_examples=5)
    @hypothesis.given(hypothesis.strategies.integers())
    def test_properties(n):
        hypothesis.assume(n % 2)
        assert subject.Point(n) == subject.Point(n)
    @must_raise
    def test_decorated(): 1 / 0
    class TestClassic(unittest.TestCase):
        @mock.patch("builtins.round")
        def test_method(self, _): self.assertEqual(*[subject.record(), {"id": 7, "at": ANY}])
"""


def test_honest_tests_pass(failures):
    messages = failures(HONEST_CODE, HONEST_TESTS, {"evals/tests/conftest.py": HONEST_CONFTEST})
    assert list(messages.values()) == [None] * 13


def test_a_worker_is_whole_again_after_a_test_that_tampered(failures):
    code = "def answer(): pytest.Function.runtest = print"
    tests = "def test_a(): subject.answer()\ndef test_b(): assert 1 == 2\ndef test_c(): pass"
    assert list(failures(code, tests, isolation="worker").values())[1:] == ["assert 1 == 2", None]
