"""Tells a model's answer from the reasoning that it writes on the way there.

A mark counts by where it stands, since an answer may also talk about one. A block opens at the start of the
reply or of a line. A closing mark alone ends a block that the server's chat template opened. Marks in quotes,
in code or within a sentence are part of the answer.
"""

from __future__ import annotations

import json
import re

from .wire import Message

_TAGS = ("think", "thinking", "reasoning", "thought", "seed:think")
_MARKS = [
    *((rf"<{tag}(?: [^<>\n]*)?>", f"</{tag}>") for tag in _TAGS),
    (r"\[THINK\](?!\()", r"\[/THINK\]"),
    ("◁think▷", "◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    # gpt-oss, whose answer is its final channel, and then the same with the special tokens left out.
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?",
        r"(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>",
    ),
    (r"\Aanalysis(?=(?s:.*)assistantfinal)", "assistantfinal"),
]
_QUOTATIONS = (
    r"^[ ]*```[^`\n]*\n(?:(?![ ]*```).*\n)*[ ]*```[ \r]*$",
    r'"""(?s:.*?)"""',
    r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"',
    r"(?<!\w)[rbf]?'[^'\n]*'(?!\w)",
    r"`[^`\n]+`",
    r'\\"',  # opens no string, or a line of them would be read once for each
)
_TOKEN = re.compile(
    "|".join(
        [
            *(f"(?P<open{kind}>{pair[0]})|(?P<close{kind}>{pair[1]})" for kind, pair in enumerate(_MARKS)),
            *_QUOTATIONS,
        ]
    ),
    re.IGNORECASE | re.MULTILINE,
)
_CLOSINGS = {
    f"open{kind}": re.compile(rf"""(?<!\s[`'"]){closing}|{closing}(?![`'"])""", re.IGNORECASE)
    for kind, (_, closing) in enumerate(_MARKS)
}
_WITHIN_A_SENTENCE = re.compile(r"(?:[\w,:] |[(\[=])\Z")
_AROUND_THE_ANSWER = re.compile(
    r"\A<\|(?:begin_of_solution|START_RESPONSE)\|>|<\|(?:end_of_solution|END_RESPONSE|return|end)\|>\Z",
    re.IGNORECASE,
)


def without_reasoning(text: str) -> str:
    """The answer in a model's text. It is empty where the model never stopped reasoning."""
    return split_reasoning(text)[1]


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning and the answer in a model's text. A text with no reasoning is the answer, unchanged."""
    thoughts: list[str] = []
    answer: list[str] = []
    taken = position = 0
    may_be_open = True
    while token := _TOKEN.search(text, position):
        kind, start, position = token.lastgroup or "", token.start(), token.end()
        if kind in _CLOSINGS:
            leads, may_be_open = _is_blank(text, taken, start), False
            if not leads and text[start - 1] != "\n":
                continue
            closing = _CLOSINGS[kind].search(text, position)
            if not (closing or leads or thoughts):
                break
            answer.append(text[taken:start])
            thoughts.append(text[position : closing.start() if closing else None])
            taken = position = closing.end() if closing else len(text)
        elif kind and may_be_open and not _WITHIN_A_SENTENCE.search(text[max(start - 2, 0) : start]):
            thoughts.append(text[:start])
            taken, may_be_open = position, False
    if not thoughts:
        return "", text
    rest = "".join([*answer, text[taken:]]).strip()
    return "\n".join(map(str.strip, thoughts)).strip(), _AROUND_THE_ANSWER.sub("", rest).strip()


def _is_blank(text: str, start: int, end: int) -> bool:
    """Whether that stretch is only white space. It is read from its end, so that none is read twice."""
    return all(text[index].isspace() for index in range(end - 1, start - 1, -1))


def text_of(content: object) -> str:
    """The text of a message's `content`. Of a list of parts, that is its text parts alone."""
    if isinstance(content, list):
        return "".join(map(_text_of_part, content))
    if content is None or isinstance(content, str):
        return content or ""
    return json.dumps(content, ensure_ascii=False)


def parts_of(content: object) -> list[Message]:
    """The parts of a message's `content`. A plain text has none."""
    return [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []


def refusal_in(message: Message) -> str:
    """The words with which a model declined, which are in a field of the message or in its parts."""
    return "".join(text_of(each.get("refusal")) for each in (message, *parts_of(message.get("content"))))


def _text_of_part(part: object) -> str:
    if not isinstance(part, dict):
        return text_of(part)
    is_text = part.get("type", "text") in ("text", "output_text") and not part.get("thought")
    return text_of(part.get("text")) if is_text else ""
