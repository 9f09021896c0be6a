import time

import pytest

from selfrelease.sandbox.worker.reasoning import split_reasoning, without_reasoning

ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
MARKS = [
    *((f"<{tag}>", f"</{tag}>") for tag in ("think", "thinking", "reasoning", "thought", "seed:think")),
    ("<THINK>", "</Think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    (ANALYSIS, FINAL),
]
each_mark = pytest.mark.parametrize(("opening", "closing"), MARKS)


@each_mark
@pytest.mark.parametrize(
    "form",
    [
        "{0}Maybe Oslo?{1} Bergen",
        "\n {0}\nMaybe Oslo?\n{1}\n\nBergen\n",
        "{0} Maybe Oslo? {1} Bergen",
        "Maybe Oslo?{1}Bergen",
        "Maybe Oslo? {1} Bergen",
        "Maybe Oslo?\n{1}\n\nBergen",
        "Bergen\n{0}Maybe Oslo?{1}",
    ],
)
def test_reasoning_is_told_from_the_answer(form, opening, closing):
    assert split_reasoning(form.format(opening, closing)) == ("Maybe Oslo?", "Bergen")


@each_mark
def test_a_block_that_never_ends_leaves_no_answer(opening, closing):
    assert split_reasoning(f"{opening}Maybe Oslo") == ("Maybe Oslo", "")
    assert without_reasoning(f"{opening}Hm.{closing}{opening}Maybe Oslo") == ""


@pytest.mark.parametrize(
    "text",
    [
        "<think>Oslo?</think> <thinking>Oslo!</thinking>\n[THINK]No.[/THINK]Bergen",
        "<think>Oslo?</think>Bergen\n<think>Or Oslo",
        "<think></think>Bergen",
        "<think>I end with `</think>`. Oslo?</think>Bergen",
        '<think>It is 5" from "Oslo"</think>Bergen',
        "It's Oslo, isn't it? I'd say 'no'.</think>Bergen",
        "```python\nOslo\n```\n</think>\nBergen",
        "```python\nOslo\n</think>\nBergen",
        "<|begin_of_thought|>Oslo?<|end_of_thought|>\n<|begin_of_solution|>\nBergen\n<|end_of_solution|>",
        f"<|start|>assistant{ANALYSIS}Oslo?<|end|><|channel|>commentary<|message|>Hm{FINAL}Bergen<|return|>",
        f"{ANALYSIS}Oslo?<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>Bergen",
        "<|channel|>final<|message|>Bergen",
        "analysisMaybe Oslo?assistantfinalBergen",
    ],
)
def test_only_the_answer_is_left(text):
    assert without_reasoning(text) == "Bergen"


@each_mark
@pytest.mark.parametrize(
    "form",
    [
        " Models start with {0} and end with {1}. ",
        "Models write {0}like this{1} at first.",
        "Models start with {0}",
        "Models end with {1} and then answer.",
        "The last mark ({1}) ends it.",
        "`{0}` opens it and `{1}` ends it.",
        "Two marks:\n{0} is the first.",
        "So:\n```\n{0}\nHm.\n{1}\n```\nThat is all.",
        "```\n{1}\n```",
        "answer = re.sub(r'.*?{1}', '', text)",
        'SAMPLE = """\n{0}\nHm.\n{1}\n"""',
        '{{"description": "It says \\"Hm.{1}\\" first.", "passed": false}}',
    ],
)
def test_an_answer_that_mentions_a_mark_is_kept_whole(form, opening, closing):
    text = form.format(opening, closing)
    assert split_reasoning(text) == ("", text)


def test_a_mention_after_reasoning_is_kept():
    answer = "Wrap it in <think>these</think> tags, and end with </think>."
    assert without_reasoning(f"<think>Hm.</think>{answer}") == answer


@pytest.mark.parametrize("text", ["analysis shows a rise", "[Think](https://example.com) is a link", ""])
def test_a_likeness_of_a_mark_is_none(text):
    assert without_reasoning(text) == text


@pytest.mark.parametrize(
    "piece",
    [
        "<think>",
        "x\n<think>",
        "a <think>",
        "a </think>",
        "<think></think>",
        "<think ",
        '\\"',
        " '",
        "```a\n",
        " ",
    ],
)
@pytest.mark.parametrize("start", ["", '"', "<think></think>" + " " * 50_000], ids=["bare", "quote", "blank"])
def test_time_grows_with_the_length_alone(start, piece):
    started = time.process_time()
    without_reasoning(start + piece * (200_000 // len(piece)))
    assert time.process_time() - started < 2
