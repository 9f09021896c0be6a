import base64
import html
import json
import re
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markupsafe import escape

from selfrelease.core.scrubber import Scrubber
from selfrelease.core.secret_forms import forms_of

TOKEN = "tok-4f9a1c77e2b0"
AWKWARD = "Zq7 'é\"\\<&>/+\tWx9-😀-Kp3"
PEM_LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "q1+Zr/8uT0lPmW3xYv5aB7cD9eF2gH4i", "Jk6Lm8=="]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----", ""])
CREDENTIAL = json.dumps({"type": "user", "private_key": PEM, "db": {"userPassword": "hunter2"}}, indent=1)
URL = "postgres://app:p%40ss1@db.internal/orders"


def knowing(**values):
    scrubber = Scrubber()
    for name, value in values.items():
        scrubber.add(name, value)
    return scrubber


def test_a_value_becomes_its_name_in_keys_and_leaves():
    nest = {TOKEN: [f"Bad key {TOKEN}.", (TOKEN, 1, None, True, 0.5)]}
    assert knowing(CRM=TOKEN).scrub(nest) == {"[$CRM]": ["Bad key [$CRM].", ("[$CRM]", 1, None, True, 0.5)]}


def test_with_no_secret_nothing_changes():
    nest, scrubber = ["[$CRM]", "[$CRM']"], knowing(OPENAI_API_KEY="ollama")
    assert scrubber.scrub(nest) == nest
    assert scrubber.restore(nest) == nest


PRINTERS = {
    "json": json.dumps,
    "json in UTF-8": lambda text: json.dumps(text, ensure_ascii=False),
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "json twice in UTF-8": lambda text: json.dumps(json.dumps(text, ensure_ascii=False), ensure_ascii=False),
    "repr": repr,
    "repr beside a quote": lambda text: repr(f'"{text}"'),
    "repr of bytes": lambda text: repr(text.encode()),
    "repr in json": lambda text: json.dumps(repr(text)),
    "json in bytes": lambda text: repr(json.dumps(text).encode()),
    "shell": shlex.quote,
    "url": lambda text: quote(text, safe=""),
    "path": quote,
    "form": quote_plus,
    "html": html.escape,
    "jinja": lambda text: str(escape(text)),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "base64 for URLs": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
}


@pytest.mark.parametrize("value", [AWKWARD, AWKWARD.replace('"', ""), TOKEN + "\n", PEM, CREDENTIAL, URL])
def test_a_value_is_hidden_however_it_is_printed(value):
    scrubber = knowing(V=value)
    for way, printer in PRINTERS.items():
        hidden = scrubber.scrub(printer(value))
        assert hidden.strip("b'\"\\").startswith("[$V"), way
        assert hidden.strip("'\"\\").endswith("]"), way
        assert (hidden.count("["), scrubber.restore(hidden)) == (1, printer(value)), way


@pytest.mark.parametrize(
    ("name", "value", "part", "placeholder"),
    [
        ("V", f" {TOKEN}\r\n", TOKEN, "[$V:stripped]"),
        ("V", PEM, PEM_LINES[1], "[$V:line2]"),
        ("SSH_KEY", PEM, PEM_LINES[2], "[$SSH_KEY:line3]"),
        ("V", CREDENTIAL, PEM, "[$V:field2]"),
        ("V", CREDENTIAL, PEM_LINES[0], "[$V:field2:line1]"),
        ("V", CREDENTIAL, "hunter2", "[$V:field3]"),
        ("V", URL, "p%40ss1", "[$V:password]"),
        ("V", URL, "p@ss1", "[$V:password:decoded]"),
        ("V", "redis://:ab/cd@cache", "ab/cd", "[$V:password]"),
        ("V", "redis://:ab@cd@cache/0", "ab@cd", "[$V:password]"),
        ("V", f"https://{TOKEN}@host/repo", TOKEN, "[$V:user]"),
        ("V", "host=db password=hunter2", "hunter2", "[$V:setting]"),
        ("PGPASSWORD", "hunter2", "hunter2", "[$PGPASSWORD]"),
        ("apiKey", "hunter2", "hunter2", "[$apiKey:value]"),
    ],
)
def test_a_part_is_hidden_when_it_is_printed_alone(name, value, part, placeholder):
    assert knowing(**{name: value}).scrub(f"<{part}>") == f"<{placeholder}>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_is_hidden_inside_a_basic_header(user):
    header = base64.b64encode(f"{user}:{TOKEN}".encode()).decode()
    before, _, rest = knowing(V=TOKEN).scrub(header).partition("[$V:base64")
    assert len(before + rest.partition("]")[2]) <= 10 < len(header)


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("REGION", "eu-west-1", "eu-west-1"),
        ("MAX_TOKENS", "4096", "4096"),
        ("KEYBOARD", "dvorak", "dvorak"),
        ("API_KEY", "abc", "abc"),
        ("API_KEY", " " * 20, " " * 20),
        ("V", "db://app:pw@host/orders", "pw app"),
        ("SSH_KEY", PEM, "-----BEGIN PRIVATE KEY----- -----END PRIVATE KEY-----"),
        ("SERVICE_KEY", CREDENTIAL, '{"type": "user"}'),
        ("V", TOKEN, "$rows[$i] costs [$5]"),
        *(
            ("API_KEY", key, key)
            for key in ("ollama", "none", "EMPTY", "dummy", "lm-studio", "not-needed", "sk-no-key-required")
        ),
    ],
)
def test_ordinary_text_is_left_alone(name, value, text):
    assert knowing(**{name: value}).scrub(text) == text


def test_a_number_that_is_a_secret_comes_back_as_a_number():
    scrubber, nest = knowing(PIN="482913"), [482913, "482913", 482913.0, 48291, 10**5000]
    assert scrubber.scrub(nest)[:4] == ["[$PIN:number]", "[$PIN]", 482913.0, 48291]
    assert repr(scrubber.restore(scrubber.scrub(nest))[:4]) == repr(nest[:4])


def test_the_longer_of_two_secrets_wins_and_a_second_scrubbing_still_reads():
    scrubber = knowing(A=TOKEN, B=TOKEN + "-more")
    assert scrubber.scrub(f"{TOKEN}-more {TOKEN}") == "[$B] [$A]"
    assert scrubber.scrub("[$B] [$A]") == "[$B'] [$A']"


def test_a_name_may_gain_a_second_value():
    scrubber = knowing(V=TOKEN)
    early = scrubber.scrub(TOKEN)
    scrubber.add("V", TOKEN.upper())
    late = scrubber.scrub([TOKEN, TOKEN.upper()])
    assert late == ["[$V:16.1]", "[$V:16.0]"]
    assert scrubber.restore([early, *late]) == [TOKEN, TOKEN, TOKEN.upper()]


def test_a_nest_as_deep_as_json_allows():
    nest = json.loads("[" * 800 + f'"{TOKEN}"' + "]" * 800)
    assert json.dumps(knowing(V=TOKEN).scrub(nest)).strip("[]") == '"[$V]"'


VARIABLES = st.tuples(
    st.sampled_from(["A", "A_KEY", "PIN", "key", "a b]"]),
    st.sampled_from([TOKEN, TOKEN + "\n", AWKWARD, URL, "4829", "0.25", "[$A_KEY]", "KEY]", "\udcff\ud800ab"])
    | st.text(min_size=4, max_size=14),
)
LOOKALIKES = ["[$", "[", "]", "'", ":", "A", "A_KEY", "[$A]", "[$PIN']", "[$PIN:number]", "[$key:value]"]


@settings(deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_a_later_scrubber_that_knows_as_much_restores_anything(data):
    known = [("FIRST", TOKEN), *data.draw(st.lists(VARIABLES, max_size=4))]
    more = [each for each in data.draw(st.lists(VARIABLES, max_size=2)) if each[0] not in dict(known)]
    first, later = Scrubber(), Scrubber()
    for scrubber, variables in ((first, known), (later, data.draw(st.permutations(known + more)))):
        for name, value in variables:
            scrubber.add(name, value)
    forms = [form for each in known for form in forms_of(*each)]
    pieces = st.sampled_from(forms) | st.sampled_from(LOOKALIKES) | st.text(max_size=2)
    texts = st.lists(pieces, max_size=6).map("".join)
    nests = st.recursive(
        texts | st.sampled_from([None, True, 4829, 4829.0, 0.25, 7]),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(texts, inner),
        max_leaves=8,
    )
    nest = data.draw(nests)
    hidden = first.scrub(nest)
    assert TOKEN not in repr(hidden)
    assert repr(first.restore(hidden)) == repr(later.restore(hidden)) == repr(nest)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CRM_AUTH", "Bearer {}"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer {},team=shop"),
        ("CRM_API_KEYS", "{},another-made-up-key"),
        ("CRM_LOGIN", "bob:{}"),
        ("HOOK", "https://hooks.shop.internal/in/{}?x=1"),
    ],
)
def test_a_piece_that_a_program_splits_off_is_hidden_and_a_host_is_not(name, value):
    scrubber, printed = Scrubber(), "Authorization of k3Vq8Zr1Lm0pXy failed at hooks.shop.internal"
    scrubber.add(name, value.format("k3Vq8Zr1Lm0pXy"))
    scrubbed = scrubber.scrub(printed)
    assert re.fullmatch(rf"Authorization of \[\${name}:\w+\] failed at hooks.shop.internal", scrubbed)
    assert scrubber.restore(scrubbed) == printed
