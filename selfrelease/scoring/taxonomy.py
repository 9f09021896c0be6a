"""The open list of symptom labels. It only grows, and spellings of one symptom share a label."""

import json
import re
from collections.abc import Iterable

from selfrelease.llm.search import words_of

UNLABELLED = "unlabelled"
MAX_LABEL_WORDS = 6
MAX_WORD_CHARACTERS = 30
MAX_OFFERED = 40

_FILLERS = {"a", "an", "the", "is", "was", "of", "in", "too", "for"}
_SYNONYMS = {
    **dict.fromkeys(("incorrect", "bad", "inaccurate"), "wrong"),
    **dict.fromkeys(("response", "reply", "output", "result"), "answer"),
    **dict.fromkeys(("no", "lack", "lacks", "lacking", "absent", "omitted", "omits"), "missing"),
}


def as_label(text: str) -> str:
    words = words_of(text)[:MAX_LABEL_WORDS]
    label = "_".join(word[:MAX_WORD_CHARACTERS] for word in words)
    return UNLABELLED if label in ("", "none") else label


def meaning_of(label: str) -> tuple[str, ...]:
    """Ignores endings, synonyms, and whether "wrong" or "missing" comes first or last.

    Any other order counts, as in positive_labelled_negative. Mere likeness would merge date with data.
    """
    words = [_SYNONYMS.get(word, word) for word in as_label(label).split("_") if word not in _FILLERS]
    if words[-1:] in (["wrong"], ["missing"]):
        words.insert(0, words.pop())
    return tuple(map(_stem, words))


def _stem(word: str) -> str:
    stem = re.sub(r"(?<=\w{3})(ing|ed|es|ity|e|(?<!s)s)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", stem)


class Taxonomy:
    def __init__(self, labels: Iterable[str] = ()) -> None:
        self._labels: dict[tuple[str, ...], str] = {}
        for label in labels:
            self.merge(label)

    def __contains__(self, label: str) -> bool:
        return meaning_of(label) in self._labels

    @classmethod
    def from_json(cls, stored: bytes | None) -> "Taxonomy":
        """Notes are written by candidates, so a damaged one only starts the list again."""
        try:
            return cls(map(str, json.loads(stored or "{}")["labels"]))
        except (ValueError, LookupError, TypeError):
            return cls()

    def to_json(self) -> str:
        return json.dumps({"labels": self.labels}, indent=1, ensure_ascii=False) + "\n"

    @property
    def labels(self) -> list[str]:
        return list(self._labels.values())

    @property
    def offered(self) -> list[str]:
        return self.labels[-MAX_OFFERED:]

    def merge(self, label: str) -> str:
        """The label in use for this symptom, which is this one if the symptom is new."""
        label = as_label(label)
        return label if label == UNLABELLED else self._labels.setdefault(meaning_of(label), label)
