"""The texts that give a secret away: its value and its parts, each as programs print it."""

import base64
import html
import itertools
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, quote_plus, unquote

SHORTEST_SECRET = 4
SHORTEST_UNDER_ANY_NAME = 12
SHORTEST_BASE64 = SHORTEST_WORD = 8

_SAYS_SECRET = re.compile(
    r"(keys?|token|secrets?|pass(words?|wd|phrase|code)?|pwd?|credentials?|auth|(?<![a-z])pin)(?![a-z])"
)
_STAND_IN = re.compile(
    r"(sk)?(ollama|none|null|nil|true|false|empty|unset|unused|dummy|fake|placeholder|bearer|lmstudio|vllm"
    r"|anything|not(needed|required|used|set)|no(api)?key(needed|required)?|x+)((api)?key)?"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+|[^\s@]+)@")
_URL_USER = re.compile(r"://([^\s:/@]+)(?::[^\s/@]*)?@")
_SETTING = re.compile(r"(?<![\w-])([\w-]++)=([^\s&;]+)")
_LOGIN = re.compile(r"(?:^[\w.@-]+:(?![/\d]+$|//)|\b(?:Bearer|Basic|Token)(?: |%20))([^\s,;]{8,})")
_WORD = re.compile(r"[^\s,;:=/&?@|]+")
_PLAIN = re.compile(r"[A-Za-z][a-z]*([_.-][A-Za-z][a-z]*)*")
_HOST = re.compile(r"(?<=//)[^/@\s]*+(?=/|$)|(?<=@)[\w.-]+")
_PEM_FRAME = re.compile(r"-+ ?(BEGIN|END) [^-]*-+")
_RANDOM_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z0-9]{16})(?=.*[A-Za-z])[\w+/=-]+")
_UNLIKE_A_WORD = re.compile(r"(?=.*\d).{8,}|.{16,}", re.DOTALL)
_PLACE = re.compile(r"https?://[^@?]*|(\.{1,2}|~)?/[^+=]*/[^+=]*|[\w./-]+\.(json|pem|key|txt|ya?ml)")


def forms_of(name: str, value: str) -> dict[str, str]:
    """Each text to hide, with a tag that tells it from the others. The value's own tag is empty.

    A tag says only how its text was derived, so it is the same in every process and safe to publish.
    """
    forms: dict[str, str] = {}
    parts = list(_parts("", value, _says_secret(name)))
    for tag, text in itertools.chain(parts, *(_printed(*part) for part in parts)):
        forms.setdefault(text, tag)
    return forms


def credential_parts(name: str, value: str) -> set[str]:
    """The parts of a variable's value that are surely secret, so that a file which has one is refused.

    `forms_of` also hides what only may be secret, such as an address or a short word.
    """
    named = _says_secret(name)
    parts = {text.strip() for _, text in _parts("", value, named, only_secret=True)}
    parts |= {value.strip()} if _RANDOM_TOKEN.fullmatch(value.strip()) else set()
    return {part for part in parts if _UNLIKE_A_WORD.fullmatch(part) and not _PLACE.fullmatch(part)}


def _says_secret(name: str) -> bool:
    return bool(_SAYS_SECRET.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _counts(text: str, is_named_secret: bool) -> bool:
    shortest = SHORTEST_SECRET if is_named_secret else SHORTEST_UNDER_ANY_NAME
    return len(text) >= shortest and not _STAND_IN.fullmatch(re.sub("[-_ ]", "", text.lower()))


def _parts(
    tag: str, value: str, is_named_secret: bool, *, only_secret: bool = False
) -> Iterator[tuple[str, str]]:
    """The value, and whatever in it a program may print alone."""
    stripped = value.strip()
    if _counts(stripped, is_named_secret) and (is_named_secret or not only_secret):
        yield tag, value
        yield f"{tag}:stripped", stripped
    if fields := _json_fields(stripped, is_named_secret):
        for number, (field, is_secret) in enumerate(fields, 1):
            yield from _parts(f"{tag}:field{number}", field, is_secret, only_secret=only_secret)
        return
    lines = [line.strip() for line in stripped.splitlines()]
    for kind, pieces, is_secret in (
        ("line", [line for line in lines if not _PEM_FRAME.fullmatch(line)], is_named_secret),
        ("password", _URL_PASSWORD.findall(value), True),
        ("user", _URL_USER.findall(value), False),  # where git hosts take a token
        ("word", _words(stripped, is_named_secret) if len(lines) == 1 else [], is_named_secret),
        ("login", _LOGIN.findall(stripped), True),
        ("setting", [text for key, text in _SETTING.findall(value) if _says_secret(key)], True),
    ):
        for number, piece in enumerate(pieces, 1):
            label = f"{tag}:{kind}{number if len(pieces) > 1 else ''}"
            for each in ((label, piece), (f"{label}:decoded", unquote(piece))):
                if piece != stripped and _counts(each[1], is_secret) and (is_secret or not only_secret):
                    yield each


def _words(value: str, is_named_secret: bool) -> list[str]:
    """The pieces that a program gets by splitting a header, a list or a URL's path. A host is no secret."""
    words = _WORD.findall(_HOST.sub(" ", value))
    return [
        word
        for word in words
        if len(word) >= SHORTEST_WORD and (is_named_secret or not _PLAIN.fullmatch(word))
    ]


def _json_fields(text: str, is_named_secret: bool) -> list[tuple[str, bool]]:
    """The strings in a JSON document, each with whether a field around it says secret."""

    def within(value: object, is_secret: bool) -> Iterator[tuple[str, bool]]:
        if isinstance(value, str):
            yield value, is_secret
        elif isinstance(value, list):
            for item in value:
                yield from within(item, is_secret)
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from within(item, is_secret or _says_secret(key))

    try:
        document = json.loads(text, strict=False)
        # An object's fields have names of their own, and its `"type": "user"` is no secret.
        return list(within(document, is_named_secret and not isinstance(document, dict)))
    except (ValueError, RecursionError):
        return []


def _as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


_ESCAPES: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text)[1:-1],
    "json-utf8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    # Whether Python escapes an apostrophe depends on the text around it, so both ways are known.
    "repr": lambda text: repr(text + '"')[1:-2],
    "repr2": lambda text: repr(text)[1:-1],
    "bytes": lambda text: repr(_as_bytes(text + '"'))[2:-2],
    "bytes2": lambda text: repr(_as_bytes(text))[2:-1],
}
_QUOTINGS: dict[str, Callable[[str], str]] = {
    "shell": lambda text: text.replace("'", "'\"'\"'"),
    "shell2": lambda text: text.replace("'", "'\\''"),
    "url": lambda text: quote(_as_bytes(text), safe=""),
    "url-path": lambda text: quote(_as_bytes(text)),
    "url-form": lambda text: quote_plus(_as_bytes(text)),
    "url-js": lambda text: quote(_as_bytes(text), safe="!'()*"),
    "html": html.escape,
    "html-text": lambda text: html.escape(text, quote=False),
    "html-jinja": lambda text: html.escape(text).replace("&#x27;", "&#39;").replace("&quot;", "&#34;"),
}


def _printed(tag: str, text: str) -> Iterator[tuple[str, str]]:
    once = [(f"{tag}:{way}", write(text)) for way, write in (_ESCAPES | _QUOTINGS).items()]
    yield from once
    for inner, written in once:
        yield from ((f"{inner}:{way}", escape(written)) for way, escape in _ESCAPES.items())
    if ":line" not in tag:
        for way, encoded in _in_base64(_as_bytes(text)):
            yield f"{tag}:{way}", encoded
            yield f"{tag}:{way}-url", encoded.replace("+", "-").replace("/", "_")


def _in_base64(raw: bytes) -> Iterator[tuple[str, str]]:
    yield "base64", base64.b64encode(raw).decode()
    yield "base64-lines", base64.encodebytes(raw).decode().strip()
    # Inside a longer text, as in a Basic header, only the characters that owe nothing to its neighbours.
    for offset in range(3):
        first, last = (offset * 8 + 5) // 6, (offset + len(raw)) * 8 // 6
        if last - first >= SHORTEST_BASE64:
            yield f"base64-{offset}", base64.b64encode(bytes(offset) + raw).decode()[first:last]
