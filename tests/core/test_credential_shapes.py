import base64
import hashlib
import json
import random
import uuid

import pytest

from selfrelease.core.credential_shapes import shapes_in
from selfrelease.core.scrubber import Scrubber, can_be_restored
from selfrelease.core.secret_forms import credential_parts
from tests.support.credentials import SHAPES, credential, drawn, telling_part

SETTINGS = [
    "{}",
    'KEY = "{}"\n',
    "key: {}\r\n",
    "+{}\n",
    "curl -H 'Authorization: Bearer {}'",
    "https://shop.internal/?key={}&page=2",
    "Schlüssel:\\n{}",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_found_and_hidden_wherever_it_stands(shape):
    for seed in range(20):
        secret = credential(shape, seed)
        texts = [each.format(secret) for each in SETTINGS]
        for text in [*texts, json.dumps({"error": secret}), repr([secret])]:
            scrubbed = Scrubber().scrub(text)
            assert len(shapes_in(text)) == 1, text
            assert (telling_part(secret) in scrubbed, can_be_restored(scrubbed)) == (False, False), text


def test_equal_credentials_look_equal_and_others_do_not():
    one, same, other = Scrubber().scrub([credential(), credential(), credential(seed=1)])
    assert one == same != other


def test_hashes_ids_and_lock_files_raise_no_alarm():
    chance, lines = random.Random(1), []
    for _ in range(3000):
        raw = chance.randbytes(64)
        lines += [
            f'"integrity": "sha512-{base64.b64encode(raw).decode()}",',
            f'{{ hash = "sha256:{hashlib.sha256(raw).hexdigest()}", size = 1 }}',
            f"shop/a.py,sha256={base64.urlsafe_b64encode(raw[:32]).decode().rstrip('=')},12",
            f"{chance.randrange(10**9, 10**10)}:{hashlib.sha1(raw).hexdigest()} {uuid.UUID(bytes=raw[:16])}",
            f"call_{drawn(chance, 24)} task-{drawn(chance, 40)} AC{raw[:16].hex()}",
        ]
    lines.append(base64.b64encode(chance.randbytes(1 << 20)).decode())
    assert shapes_in("\n".join(lines)) == []


@pytest.mark.parametrize(
    "text",
    [
        "AKIA" + "IOSFODNN7EXAMPLE",
        "sk-" + "X" * 48,
        "sk-your-API-KEY-goes-here-1234567890-abcdef",
        "postgres://scott:tiger@db.shop.internal/orders",
        "postgres://shop:${DB_PASSWORD}@db.shop.internal/orders",
        "postgres://shop:local4tests@localhost/orders",
        'if line.startswith("-----BEGIN RSA PRIVATE KEY-----"):\n    return read_key(line)\n',
    ],
)
def test_placeholders_raise_no_alarm(text):
    assert shapes_in(text) == []


@pytest.mark.parametrize(
    ("name", "value", "counts"),
    [
        ("CRM_TOKEN", "made-up-value-17\n", True),
        ("CRM", drawn(random.Random(2), 24) + "7", True),
        ("DB_PASSWORD", "postgres", False),
        ("CRM_URL", "https://crm.shop.internal/api", False),
        ("MODEL", "gpt-4o-mini-2024-07-18", False),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/shop/service-account.json", False),
    ],
)
def test_only_a_value_that_is_surely_secret_refuses_a_file(name, value, counts):
    assert credential_parts(name, value) == ({value.strip()} if counts else set())
