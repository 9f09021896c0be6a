import itertools
import json

import pytest

from selfrelease.blueprint.case_files import read_cases
from selfrelease.blueprint.documents import MAX_FILE_BYTES, check_size
from selfrelease.core.errors import InputError
from selfrelease.scoring.built_in import passes, problem_with

CLEAN = [{"id": "007", "input": "no", "expected": "1e3"}, {"id": "b", "input": 'a, "b"; c', "expected": "é"}]


def read(name, text, **columns):
    return list(read_cases(name, text if isinstance(text, bytes) else text.encode(), columns))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,input,expected\n007,no,1e3\nb,"a, ""b""; c",é'),
        ("a.CSV", '\ufeffID;Input;Expected\r\n007;no;1e3\r\n;;\r\nb;"a, ""b""; c";é\r\n\r\n'),
        ("a.csv", 'sep=;\nid;input;expected\n007;no;1e3\nb;"a, ""b""; c";é\n'),
        ("a.csv", 'Input,,,\nMy cases,,,\n\n,id,input,expected,\n,007,no,1e3,\n,b,"a, ""b""; c",é,\n'),
        ("a.csv", 'id,  input, expected\n007, no,    1e3\nb,   "a, ""b""; c", é\n'),
        ("a.csv", 'id,input,expected\r007,no,1e3\rid,input,expected\rb,"a, ""b""; c",é\r'),
        ("a.tsv", 'id\tinput\texpected\n007\tno\t1e3\nb\ta, "b"; c\té\n'),
        ("a.yaml", "- {id: 007, input: no, expected: 1e3}\n- id: b\n  input: 'a, \"b\"; c'\n  expected: é\n"),
        ("a.json", json.dumps({"cases": CLEAN}, indent=2)),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, CLEAN))),
    ],
)
def test_every_way_of_saving_gives_the_same_cases(name, text):
    assert [case.fields for case in read(name, text)] == CLEAN


def test_columns_map_the_users_names():
    [case] = read("a.csv", "User Question,Answer\nhi,there\n", input="user question", expected="answer")
    assert (case.fields["input"], case.expected) == ("hi", "there")


def test_cells_hold_arguments_tags_and_values():
    [case] = read(
        "a.csv", 'function,args,expected,tags,critical,raises\nf,"[1, {""a"": 2}]",TRUE,"x, y",yes,\n'
    )
    assert (case.job, case.tags, case.critical) == ({"args": [1, {"a": 2}]}, ["x", "y"], True)
    assert [passes("exact", output, case, spelt=False) for output in (True, 1)] == [True, False]


def test_007_in_a_cell_is_not_seven():
    [case] = read("a.csv", "input,expected\nbond,007\n")
    assert [passes("exact", output, case, spelt=False) for output in ("007", "7", 7)] == [True, False, False]


def test_a_comma_that_may_mark_decimals_is_not_guessed():
    [case] = read("a.csv", "input;expected\nprice;1,250\n")
    assert "thousands or decimals" in problem_with("number", case)


def test_an_id_comes_from_the_input_alone():
    [first] = read("a.csv", "input,expected\nhi,a\n")
    [_, second] = read("a.jsonl", '{"input": "x"}\n{"input": "hi", "expected": "b"}')
    assert first.id == second.id


BOMB = "a: &a [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)
DEEP = "[" * 100_000 + "]" * 100_000
WIDE = [f"c{number}" for number in range(100_000)]


def aliased(link, length):
    """YAML in which each value holds the one before it."""
    return "a0: &a0 {b: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {link % n}\n" for n in range(length))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            "question,answer\nhi,there\n",
            "a.csv:1: no header row has a column named `input`.*columns:",
        ),
        ("a.csv", 'input,expected\n"two\nlines",a\nhi, you,b\n', "a.csv:4: this row has more cells"),
        ("a.csv", 'input,expected\na,b\n"open,c\nd,e\n', "a.csv:3: a quoted cell is not closed"),
        ("a.csv", "input,Input\na,b\n", "a.csv:1: two columns are named `input`"),
        ("a.csv", "function,args\nf,one\n", "a.csv:2: `args` is not JSON"),
        ("a.csv", "input,expected\né,a".encode("cp1252"), "a.csv:2: this is not UTF-8.*CSV UTF-8"),
        ("a.yaml", "- input: a\n  input: b\n", "a.yaml:2: the key `input` appears twice"),
        ("a.yaml", BOMB, "aliases expand to more than"),
        ("a.yaml", "[" * 500 + "]" * 500, "nested more than 100"),
        ("a.json", DEEP, "nested more than 100"),
        ("a.jsonl", '{"input": NaN}', "a.jsonl:1: nan is not a JSON number"),
        ("a.jsonl", '{"input": 1}\n// next\n', "a.jsonl:2: JSON has no comments"),
        ("a.yaml", "- input:\xa0a\n  expected: b", "a.yaml:1: a no-break space"),
        *((name, "```\ninput\n```", "Markdown code fence") for name in ("a.csv", "a.json", "a.yaml")),
        ("a.yaml", aliased("[*a%d]", 2000), "a.yaml:100: values are nested more than 100"),
        ("a.yaml", aliased("{<<: {b: *a%d}}", 2000), "nested more than 100"),
        ("a.csv", f"function,args\nf,{DEEP}", "a.csv:2: values are nested more than 100"),
        ("a.csv", f"input,expected\na,{DEEP}", "a.csv:2: values are nested more than 100"),
        ("a.csv", f"input,{','.join(WIDE)},{WIDE[-1]}", f"two columns are named `{WIDE[-1]}`"),
        (
            "a.json",
            json.dumps(dict.fromkeys(WIDE))[:-1] + f', "{WIDE[-1]}": 1}}',
            f"`{WIDE[-1]}` appears twice",
        ),
        ("a.jsonl", '{"input": 1}\n{"input":\u200b2}', r"a.jsonl:2: the invisible character U\+200B"),
        ("a.csv", b"input,expected\n" + "a,b\n".encode("utf-16-le"), "a.csv:2: .*UTF-8"),
    ],
    ids=itertools.count(),
)
def test_a_file_that_cannot_be_read_names_its_line_and_the_cause(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_a_file_past_the_size_limit_is_refused():
    with pytest.raises(InputError, match="larger than 200 MB"):
        check_size("a.csv", MAX_FILE_BYTES + 1)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "input\na\n"), ("a.jsonl", '{"input": 1}\n'), ("a.yaml", "- input: a\n")]
)
def test_another_encoding_is_never_misread(name, text, encoding):
    with pytest.raises(InputError, match=f"{name}:1: .*UTF-8"):
        read(name, text.encode(encoding))


def test_a_long_chain_of_merges_is_not_deep():
    [case] = read("a.yaml", aliased("{<<: *a%d}", 200) + "input: *a200")
    assert case.fields["input"] == {"b": 1}


def test_a_wide_table_of_short_rows_is_read():
    cases = read("a.csv", f"input,{','.join(WIDE)},\n" + "".join(f"{n},x\n" for n in range(5000)))
    assert (len(cases), cases[-1].fields["c0"]) == (5000, "x")
