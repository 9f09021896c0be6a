"""Finds credentials in text by their well-known shapes. Most of the shapes come from detect-secrets.

No shape rests on entropy alone, so a hash raises no alarm.
"""

import importlib
import re
import string
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

SHORTEST_WORD, LONGEST_WORD = 20, 8000
FEWEST_CAPITALS_AND_DIGITS = 5
CONTEXT_CHARACTERS = 60
"""How far before a word its shape may start, as in `aws_secret_key = "…"`."""

# The others match hashes and ordinary names, or the first line of a private key with no key after it.
_DETECTORS = (
    "aws.AWSKeyDetector",
    "azure_storage_key.AzureStorageKeyDetector",
    "discord.DiscordBotTokenDetector",
    "github_token.GitHubTokenDetector",
    "gitlab_token.GitLabTokenDetector",
    "mailchimp.MailchimpDetector",
    "pypi_token.PypiTokenDetector",
    "sendgrid.SendGridDetector",
    "slack.SlackDetector",
    "square_oauth.SquareOAuthDetector",
    "stripe.StripeDetector",
    "telegram_token.TelegramBotTokenDetector",
)
_MORE_SHAPES = {
    "API key": r"sk-[\w-]{32,}",  # OpenAI, Anthropic, OpenRouter, DeepSeek and others
    "Google API key": r"AIza[\w-]{35}",
    "Google OAuth secret": r"GOCSPX-[\w-]{28}",
    "Groq API key": r"gsk_[A-Za-z0-9]{52}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34}",
    "Perplexity API key": r"pplx-[A-Za-z0-9]{40}",
    "Replicate token": r"r8_[A-Za-z0-9]{37}",
    "xAI API key": r"xai-[A-Za-z0-9]{64}",
    "provider key": (
        r"(?:tgp_v1_|nvapi-|csk-|ABSK|lsv2_[ps][tk]_|tvly-|pcsk_)[\w-]{22,}|fw_[A-Za-z0-9]{22,}|pa-[\w-]{43}"
    ),
    "service token": r"(?:whsec|shp(?:at|ca|pa|ss)|ntn)_[A-Za-z0-9]{32}",
    "GitHub token": r"github_pat_\w{82}",
    "npm token": r"npm_[A-Za-z0-9]{36}",
    "AWS secret key": r"(?i)secret_?access_?key\W{1,8}([A-Za-z0-9/+]{40})",
    "key under a telling name": (
        r"""(?:API_?KEY|SECRET(?:_KEY)?|_TOKEN|PASSWORD|(?i:api_?key))["']?(?:: str)? ?[=:] ?["']?"""
        r"(?=[A-Za-z]*\d)([A-Za-z0-9]{24,}+)(?![\w.(-])"
    ),
    "JSON Web Token": r"eyJ[\w-]++\.eyJ[\w-]++\.[\w-]{40,}",
}

_IN_A_WORD = (string.ascii_letters + string.digits + "_-+/.=").encode()
_WORDS_AS_RUNS = bytes(b"w"[0] if byte in _IN_A_WORD else b" "[0] for byte in range(256))
_LONG_RUN = re.compile(b"w" * SHORTEST_WORD + b"w*")
_CAPITAL_OR_DIGIT = re.compile("[A-Z0-9]")
_HASH = re.compile("[0-9a-f]{40,}|[0-9a-f]{8}(-[0-9a-f]+){4}")
_REST_OF_TOKEN = re.compile(r"[\w-]*", re.ASCII)
_INSIDE_A_WORD = re.compile(r"((?<=\w)|(?<=\w[+-]))(?<!\\[nrt])(?<!%[0-9A-F]{2})", re.ASCII)
_PLACEHOLDER = re.compile(r"(?i:example|placeholder|redacted|your[-_]|xxxxx)|(.)\1{7}|^\d+:[0-9a-f]+$")

_PRIVATE_KEY = re.compile(
    r"(?:-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----|Private-Lines: \d+)"
    r"(?P<body>(?:[^-]|-(?!----)){0,200}?[A-Za-z0-9+/]{40}[\w\s+/=\\\"',]*+)"
    r"(?:-----END [A-Z0-9 ]{0,40}-----)?"
)
_URL_PASSWORD = re.compile(r"://[\w.%+-]{0,200}+:([\w.%+=!*~^#&-]{8,200}+)@([\w.-]++)")
_NO_REAL_HOST = re.compile(r"[^.]*|127\..*|0\.0\.0\.0|(.*\.)?(example(\.\w+)?|test|invalid|localhost)")
_NO_REAL_PASSWORD = re.compile(r"(?i)\D*|.*(pass|pwd|secret|token|xxx|%\(|\*\*\*).*")


class Credential(NamedTuple):
    start: int
    text: str
    kind: str


def shapes_in(text: str) -> list[Credential]:
    """The credentials in a text, in order and without overlaps. It takes time in proportion to the text."""
    if len(text) < SHORTEST_WORD:
        return []
    found, end = [], 0
    for each in sorted([*_private_keys(text), *_url_passwords(text), *_tokens(text)]):
        if each.start >= end:
            found.append(each)
            end = each.start + len(each.text)
    return found


def _private_keys(text: str) -> Iterator[Credential]:
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        yield from (Credential(each.start(), each[0], "private key") for each in _PRIVATE_KEY.finditer(text))


def _url_passwords(text: str) -> Iterator[Credential]:
    for match in _URL_PASSWORD.finditer(text):
        if not (_NO_REAL_PASSWORD.fullmatch(match[1]) or _NO_REAL_HOST.fullmatch(match[2])):
            yield Credential(match.start(1), match[1], "password in a URL")


def _tokens(text: str) -> Iterator[Credential]:
    """The shapes are tried only on long words that look random, which are few."""
    for word in _LONG_RUN.finditer(text.encode("ascii", "replace").translate(_WORDS_AS_RUNS)):
        start, end = word.span()
        if (
            end - start > LONGEST_WORD
            or _HASH.fullmatch(text, start, end)
            or not _looks_random(text[start:end])
        ):
            continue
        for kind, shape in _shapes():
            for match in shape.finditer(text, max(start - CONTEXT_CHARACTERS, 0), end + 1):
                # A shape with context has the credential as its last group.
                group = shape.groups if len(match[shape.groups] or "") >= SHORTEST_WORD else 0
                first, last = match.span(group)
                token = match[group] + _REST_OF_TOKEN.findall(text, last, max(end, last))[0]
                is_whole = last > start and not _INSIDE_A_WORD.match(text, first)
                if is_whole and _looks_random(token) and not _PLACEHOLDER.search(token):
                    yield Credential(first, token, kind)


def _looks_random(word: str) -> bool:
    return len(_CAPITAL_OR_DIGIT.findall(word)) >= FEWEST_CAPITALS_AND_DIGITS


@cache
def _shapes() -> list[tuple[str, re.Pattern[str]]]:
    """Loaded on first use, as the library takes a tenth of a second to import."""
    shapes = [(kind, re.compile(shape, re.ASCII)) for kind, shape in _MORE_SHAPES.items()]
    for module, _, name in (each.partition(".") for each in _DETECTORS):
        detector = getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), name)
        shapes += [(detector.secret_type, shape) for shape in detector.denylist]
    return shapes
