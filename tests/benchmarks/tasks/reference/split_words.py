import re


def split_words(text: str) -> list[str]:
    """Splits a text into lower-case words, without punctuation."""
    return re.findall(r"[a-z0-9]+(?:'[a-z]+)?", text.lower())
