import pytest

from selfrelease.proposers.soundness import check_change

FILLS_IN = "prompt = read('p.md').format(question=text)"


def check(before, after):
    return check_change(*({path: text.encode() for path, text in side.items()} for side in (before, after)))


@pytest.mark.parametrize(
    ("path", "old", "new", "problem"),
    [
        ("p.md", "Answer {question}.", "Answer briefly.", "drops the template variable `{question}`"),
        ("p.md", "Follow {{policy}}.", "Follow {policy}.", "drops the template variable `{{policy}}`"),
        ("p.md", "Follow {policy}.", "Follow {{policy}}.", "drops the template variable `{policy}`"),
        ("a.py", 'P = "Follow {{policy}} now"', 'P = "Follow {policy} now"', "`{{policy}}`"),
        ("p.md", "Hi {{ user.name }}", "Hello", "user.name"),
        ("p.txt", "Hi $name, ${day}", "Hello $name", "day"),
        ("p.md", "Answer {question}.", "Answer {question} as {style}.", "nothing fills in"),
        ("p.md", "Answer {question}.", 'Answer {question} as {"a": 1}.', "each literal brace twice"),
        ("p.md", "Answer.", '{"text": "Answer well."}', "a JSON object"),
        ("p.md", "", '```json\n{"text": "Answer well."}\n```', "a JSON object"),
        ("p.md", "Answer.", " \n", "empty"),
        ("a.py", 'P = "Answer {question} now"', 'P = "Answer now"', "question"),
        ("a.py", 'create(model="small")', 'create(model="large")', "model or the endpoint"),
        (
            "a.py",
            'MODEL = os.getenv("M", "small")',
            'MODEL = os.getenv("M", "large")',
            "model or the endpoint",
        ),
        ("a.js", "new OpenAI()", "new OpenAI({baseURL: 'http://127.0.0.1:9'})", "model or the endpoint"),
        ("t.json", "{}", "{", "would not parse"),
    ],
)
def test_an_unsound_edit_is_refused(path, old, new, problem):
    with pytest.raises(ValueError, match=problem):
        check({path: old}, {path: new})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"p.md": "Answer {question}."}, {"p.md": 'Answer {question} as {{"a": 1}}.'}),
        ({"p.md": "It costs $5."}, {"p.md": 'Reply as {"price": 5}.'}),
        ({"p.md": "Follow {{policy}}."}, {"p.md": "Follow {{ policy }}, and reply as {status}."}),
        ({"a.py": 'create(model="small", temperature=1)'}, {"a.py": "create(model='small', temperature=0)"}),
        ({"a.py": 'print(f"got {value} here")'}, {"a.py": "pass"}),
        ({"a.py": "pass"}, {"a.py": 'endpoint = "/orders/" + i\ncreate(response_model=Answer)'}),
        ({"a.py": 'create(model="small")'}, {"a.py": 'create(model="small")\nbike = {"model": "Roadster"}'}),
        (
            {"a.py": 'P = "Answer {question} now"'},
            {"a.py": "P = read('p.md')", "p.md": "Answer {question} now"},
        ),
        ({}, {"t.yaml": "a: 1\n---\nb: !Ref c"}),
        ({"t.json": "{} // a"}, {"t.json": "{} // b"}),
        ({"README.md": "Set $HOME."}, {"README.md": "Set nothing."}),
        ({"p.md": "Answer {question}."}, {"q.md": "Answer {question}."}),
        (
            {"p.md": "Answer {question}.", "a.py": FILLS_IN},
            {"p.md": "Answer {question} on {day}.", "a.py": FILLS_IN.replace("text", "text, day=today()")},
        ),
    ],
)
def test_a_sound_edit_is_taken(before, after):
    assert check(before, after) is None
