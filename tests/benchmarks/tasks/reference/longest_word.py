from functions.split_words import split_words


def longest_word(text: str) -> str:
    return max(split_words(text), key=len)
