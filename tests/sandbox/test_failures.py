"""What the sandbox says of an exception, wherever it was raised."""

import textwrap

import pytest

CALLABLE = {"kind": "callable", "module": "agent", "name": "answer"}
TESTS = {"kind": "tests", "folder": "tests", "file": "test_a.py"}
TEST = {"test": "test_a.py::test_a"}
CALLS_IT = "from agent import answer\ndef test_a():\n    answer()\n"
PLACES = {"call": "exception", "import": "load", "test": "test", "collection": "load", "conftest": "load"}


def function(body):
    return "import os, sys, urllib.error\ndef answer():\n" + textwrap.indent(textwrap.dedent(body), "    ")


@pytest.fixture(params=PLACES)
def failure_of(request, start):
    def failure_of(body):
        place = request.param
        files = {"agent.py": function(body) + ("\nanswer()" if PLACES[place] == "load" else "")}
        files |= {"tests/test_a.py": CALLS_IT, "tests/conftest.py": "import agent" * (place == "conftest")}
        subject, job = (CALLABLE, {}) if place in ("call", "import") else (TESTS, TEST)
        failure = start(files).run(subject, job, 60).failure
        assert failure.kind == ("outage" if "Outage" in body else PLACES[place])
        return failure

    return failure_of


def test_a_failure_has_its_whole_message_its_types_its_causes_and_their_status(failure_of):
    failure = failure_of("""
        cause = urllib.error.HTTPError('http://crm.invalid', 503, 'busy', {}, None)
        raise IndexError('\\n'.join(f'line {n} ' + 'x' * 300 for n in range(20))) from cause
    """)
    assert "\n".join(f"line {n} " + "x" * 300 for n in range(20)) in failure.message
    assert failure.types == ("IndexError", "LookupError", "Exception", "BaseException")
    assert (failure.causes[:3], failure.status) == (("HTTPError", "URLError", "OSError"), 503)


def test_a_variable_that_is_not_set_is_named_as_one(failure_of):
    message = failure_of("os.environ['CRM_TOKEN']").message
    assert "'CRM_TOKEN' (that environment variable is not set: add `env: [CRM_TOKEN]`" in message


def test_an_outage_is_known_by_its_base_class(failure_of):
    assert (
        failure_of("class Outage(Exception): pass\nclass Down(Outage): pass\nraise Down").types[0] == "Down"
    )


def raised(start, body):
    return start({"agent.py": function(body)}).run(CALLABLE, {}, 60)


@pytest.mark.parametrize(
    "body",
    [
        "try: raise TimeoutError\nexcept OSError: raise ValueError",
        "try: raise TimeoutError\nexcept OSError: raise ValueError from None",
        "raise urllib.error.URLError(TimeoutError())",
        "raise ExceptionGroup('', [ValueError(), ExceptionGroup('', [TimeoutError()])])",
        "a, b = ValueError(), TimeoutError()\nb.__cause__ = a\nraise a from b",
    ],
)
def test_every_link_to_a_cause_is_followed(start, body):
    assert {"TimeoutError", "OSError"} <= set(raised(start, body).failure.causes)


@pytest.mark.parametrize(
    ("attribute", "status"),
    [
        ("status_code = 429", 429),
        ("status = __import__('http').HTTPStatus.BAD_GATEWAY", 502),
        ("status = 'UNAVAILABLE'; code = 503", 503),
        ("response = type('Response', (), {'status_code': 500, '__bool__': lambda _: False})()", 500),
        ("code = 2", None),
        ("status = property(lambda _: 1 / 0); __str__ = lambda _: 1 / 0", None),
    ],
)
def test_a_status_is_found_under_each_usual_name(start, attribute, status):
    failure = raised(start, f"class Refused(Exception): {attribute}\nraise Refused").failure
    assert (failure.message, failure.status) == ("Refused", status)


def test_another_missing_key_is_not_called_a_variable(start):
    assert raised(start, "{}['CRM_TOKEN']").failure.message == "KeyError: 'CRM_TOKEN'"


def test_a_message_past_the_limit_is_left_out_and_not_cut(start):
    failure = raised(start, "raise ValueError('x' * 2_000_000)").failure
    assert (failure.kind, failure.message) == ("exception", "ValueError: a message of more than 1 MB")


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("'x' * 64_000", "x" * 64_000),
        ("'x' * 64_001", ""),
        ("'first\\n' + 'x' * 64_000", "x" * 64_000),
        ("('x' * 29_999 + '\\n') * 3", ("x" * 29_999 + "\n") * 2),
    ],
    ids=["all", "one long line", "a line that just fits", "whole lines"],
)
def test_the_end_of_what_is_printed_starts_at_a_line(start, printed, kept):
    assert raised(start, f"sys.stdout.write({printed})").printed == kept


def test_an_assertion_shows_its_values_whole(start):
    test = "def test_a():\n    assert ['a' * 900 + 'b'] == ['a' * 900]"
    failure = start({"tests/test_a.py": test}).run(TESTS, TEST, 60).failure
    assert failure.message.endswith(f"assert {['a' * 900 + 'b']} == {['a' * 900]}")
    assert failure.types[0] == "AssertionError"


@pytest.mark.parametrize(
    ("source", "kind", "name"),
    [
        ("def test_a(): pytest.skip('no database')", "test", "Skipped"),
        ("@pytest.mark.skip(reason='no database')\ndef test_a(): pass", "test", "Skipped"),
        ("pytest.skip('no database', allow_module_level=True)", "load", "Skipped"),
        ("def test_a(): pytest.xfail('no database')", "test", "XFailed"),
    ],
)
def test_a_skip_gives_its_reason(start, source, kind, name):
    failure = start({"tests/test_a.py": "import pytest\n" + source}).run(TESTS, TEST, 60).failure
    assert (failure.kind, failure.types) == (kind, (name,))
    assert failure.message.endswith("which counts as a failure: no database")
