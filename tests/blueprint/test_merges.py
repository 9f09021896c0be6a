import json
import random

import pytest

from selfrelease.blueprint.case_merge import merge_cases
from selfrelease.blueprint.line_merge import OverlapError, merge_list, merge_text


def objects(cases, **style):
    return [json.dumps({"id": id, "input": "é, b\nc", "expected": value}, **style) for id, value in cases]


def items(cases, pad=""):
    lines = ("- id: {}", "  input: |", "    é", "", "    # b", "  expected: {}")
    return ["\n".join(line and pad + line for line in lines).format(*case) for case in cases]


FORMATS = {
    "a.jsonl": lambda cases: "\n".join(objects(cases, ensure_ascii=False)),
    "spread.jsonl": lambda cases: "\n".join(objects(cases, indent=2)),
    "array.json": lambda cases: "[\n  " + ",\n  ".join(objects(cases)) + "\n]",
    "one-line.json": lambda cases: '{"about": [1], "cases": [' + ", ".join(objects(cases)) + '], "z": 1}',
    "a.yaml": lambda cases: "# All cases\n" + "\n\n".join(items(cases)),
    "wrapped.yml": lambda cases: "tests:\n" + "\n".join(items(cases, "  ")) + "\ndescription: x",
    "a.csv": lambda cases: (
        "id,input,expected\n" + "\n".join('{},"é, b\nc",{}'.format(*each) for each in cases)
    ),
    "a.tsv": lambda cases: (
        "My cases\nid\tinput\texpected\n" + "\n".join("{}\té\t{}".format(*c) for c in cases)
    ),
}
STYLES = {
    "plain": lambda text: text + "\n",
    "no final newline": lambda text: text,
    "from Windows": lambda text: "\ufeff" + (text + "\n").replace("\n", "\r\n"),
}


def drawn_sides(draw):
    """Base, ours, theirs and their merge. Each side adds, edits and removes cases of its own."""
    sides = [[("first", 0), ("second", 0)] for _ in range(4)]
    for number in range(draw.randint(1, 6)):
        changer, (old, new) = draw.choice([1, 2]), draw.sample([None, 1, 2], 2)
        # An old case follows each, so that there is only one right order.
        for place, side in enumerate(sides):
            value = new if place in (changer, 3) else old
            side += [*([(f"c{number}", value)] if value else []), (f"k{number}", 0)]
    last = [("last", 1)]
    return [side + (last if place in (1, 3) else []) for place, side in enumerate(sides)]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", FORMATS)
def test_cases_merge_by_id_and_keep_their_text(name, style):
    def saved(cases):
        return STYLES[style](FORMATS[name](cases)).encode()

    a, b, c = ("a", 1), ("b", 1), ("c", 1)
    draw = random.Random(name + style)
    at_the_ends = [
        ([a, b], [a, b, c], [a], [a, c]),
        ([a, b], [a, b, c], [b], [b, c]),
        ([a], [a, c], [a, b], [a, b, c]),
        ([b], [b, c], [a, b], [a, b, c]),
    ]
    for *sides, merged in at_the_ends + [drawn_sides(draw) for _ in range(5)]:
        assert merge_cases(name, *map(saved, sides), {}) == saved(merged)
    assert merge_cases(name, saved([a]), saved([a, b]), None, {}) == saved([b])
    assert merge_cases(name, saved([a]), None, saved([a, b]), {}) == saved([b])
    assert merge_cases(name, saved([a, b]), saved([b]), None, {}) is None
    for ours in ([("a", 2), b], [b]):
        with pytest.raises(OverlapError, match="the case a"):
            merge_cases(name, saved([a, b]), saved(ours), saved([("a", 3), b]), {})


def test_a_comment_goes_with_its_case_and_a_later_one_is_never_lost():
    a, b, c = (f"# On {id}\n- {{id: {id}, input: 1}}\n".encode() for id in "abc")
    assert merge_cases("a.yaml", a + b, a + b + c, a, {}) == a + c
    assert merge_cases("a.yaml", a, a + c, a + b, {}) == a + b + c
    with pytest.raises(OverlapError, match="a comment on the case b"):
        merge_cases("a.yaml", a + b, a + b"# Keep!\n" + b, a, {})


@pytest.mark.parametrize(
    ("name", "base", "ours", "theirs"),
    [
        ("a.yaml", "[{input: a}, {input: b}]", "[{input: a}, {input: b}, {input: c}]", "[{input: a}]"),
        ("a.yaml", "- input: &x [1]\n", "- input: &x [1]\n- {id: b, input: *x}\n", "- input: 2\n"),
        ("a.csv", "id,input\na,1\n", "input,id\n1,a\n", "id,input\na,1\nb,2\n"),
        ("a.jsonl", '{"input": 1}\n', '{"input": 1}\n{"input": 1}\n', ""),
        ("a.jsonl", '{"input": 1}\n', '{"input": 1}\n{"inp\n', ""),
        ("a.jsonl", '{"id": "a", "input": 1}', '{"id": "a", "input": true}', ""),
    ],
    ids=["flow list", "alias", "columns swapped", "one id twice", "broken", "1 is not true"],
)
def test_what_cannot_be_merged_by_id_is_refused(name, base, ours, theirs):
    with pytest.raises(OverlapError):
        merge_cases(name, base.encode(), ours.encode(), theirs.encode(), {})


def merged(merge, *sides):
    """Each letter is a line, and so is each space, which is a blank one."""
    try:
        text = merge(*("".join(letter.strip() + "\n" for letter in side).encode() for side in sides))
    except OverlapError:
        return None
    return "".join(line or " " for line in text.decode().splitlines())


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "as_text", "as_list"),
    [
        ("aXbcd", "aXbcdY", "abcd", "abcdY", "abcdY"),
        ("aX", "aXY", "a", None, "aY"),
        ("a X", "a X Y", "a", None, "a Y"),
        ("abc", "abcY", "aXbc", "aXbcY", "aXbcY"),
        ("ab", "abb", "abX", None, "abXb"),
        ("aXXXb", "aYXXb", "aXb", None, None),
        ("aXb", "aYb", "aWb", None, None),
        ("aXb", "abY", "abW", None, None),
        ("aXb", "aXXXb", "ab", None, None),
        ("abc", "abcX", "aXbc", None, None),
        ("aXbc", "aXbaXbc", "aWbc", None, None),
        ("aXbcaXd", "aXbcaXdY", "aXbcad", "aXbcadY", "aXbcadY"),
    ],
)
def test_lines_merge_only_where_the_result_is_certain(base, ours, theirs, as_text, as_list):
    assert [merged(merge, base, ours, theirs) for merge in (merge_text, merge_list)] == [as_text, as_list]


def test_lines_keep_their_endings_and_the_end_of_a_line_is_no_line():
    assert merge_list(b"a\r\nx", b"a\r\nx\r\ny", b"a") == b"a\r\ny"
    assert merge_list(b"a", b"a\r\ny", b"a\nx") == b"a\r\nx\r\ny"
    assert merge_text(b"a\r\nx\r\nb\r\nc", b"a\r\nx\r\nb\r\nc\r\ny", b"a\r\nb\r\nc") == b"a\r\nb\r\nc\r\ny"
    with pytest.raises(OverlapError):
        merge_text(b"0\na\nx\nb\n", b"0\nba\nx\nb\n", b"0\na\nb\n")
