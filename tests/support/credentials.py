"""Made-up credentials of real shapes. They are drawn here, so that the repository holds nothing like one."""

import base64
import json
import random
import re
import string
import textwrap

LETTERS = string.ascii_letters + string.digits
CAPITALS = string.ascii_uppercase + "234567"


def drawn(chance, length, alphabet=LETTERS):
    return "".join(chance.choices(alphabet, k=length))


def private_key(chance, kind="RSA PRIVATE KEY"):
    lines = textwrap.wrap(base64.b64encode(chance.randbytes(300)).decode(), 64)
    return "\n".join([f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----\n"])


def _web_token(chance):
    parts = [json.dumps(each).encode() for each in ({"alg": "HS256"}, {"sub": drawn(chance, 12)})]
    return ".".join(
        base64.urlsafe_b64encode(each).decode().rstrip("=") for each in [*parts, chance.randbytes(32)]
    )


SHAPES = {
    "openai": lambda chance: "sk-proj-" + drawn(chance, 156, LETTERS + "-_"),
    "anthropic": lambda chance: "sk-ant-api03-" + drawn(chance, 93, LETTERS + "-_") + "AA",
    "google": lambda chance: "AIza" + drawn(chance, 35, LETTERS + "-_"),
    "groq": lambda chance: "gsk_" + drawn(chance, 52),
    "hugging-face": lambda chance: "hf_" + drawn(chance, 34, string.ascii_letters),
    "fireworks": lambda chance: "fw_" + drawn(chance, 24),
    "langsmith": lambda chance: f"lsv2_pt_{chance.randbytes(16).hex()}_{chance.randbytes(5).hex()}",
    "webhook": lambda chance: "whsec_" + drawn(chance, 32),
    "azure-by-name": lambda chance: f"API_KEY={chance.randbytes(16).hex()}",
    "github": lambda chance: "ghp_" + drawn(chance, 36),
    "github-fine-grained": lambda chance: f"github_pat_{drawn(chance, 22)}_{drawn(chance, 59)}",
    "gitlab": lambda chance: "glpat-" + drawn(chance, 20),
    "aws": lambda chance: "AKIA" + drawn(chance, 16, CAPITALS),
    "slack": lambda chance: f"xoxb-{drawn(chance, 12, string.digits)}-{drawn(chance, 24)}",
    "stripe": lambda chance: "sk_live_" + drawn(chance, 99),
    "sendgrid": lambda chance: f"SG.{drawn(chance, 22)}.{drawn(chance, 43)}",
    "web-token": _web_token,
    "database-url": lambda chance: f"postgres://shop:7{drawn(chance, 19)}@db.shop.internal/orders",
    "private-key": private_key,
    "ssh-key": lambda chance: private_key(chance, "OPENSSH PRIVATE KEY"),
    "service-account": lambda chance: json.dumps(
        {"type": "service_account", "private_key": private_key(chance)}
    ),
}


def credential(shape="github", seed=0):
    return SHAPES[shape](random.Random(f"{shape} {seed}"))


def telling_part(secret):
    """Twelve of its random characters in a row, which no way of printing it changes."""
    runs = (secret[start : start + 12] for start in range(len(secret) * 2 // 5, 0, -1))
    return next(run for run in runs if re.fullmatch(r"[\w-]{12}", run))


def all_objects(kb):
    """The content of every object, whether or not a ref leads to it."""
    return kb.git_bytes("cat-file", "--batch-all-objects", "--batch").decode(errors="replace")
