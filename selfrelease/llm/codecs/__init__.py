"""A codec for each model API. It reads that API's requests and replies into the same neutral values."""

from selfrelease.llm.codecs.anthropic import Messages
from selfrelease.llm.codecs.codec import Codec
from selfrelease.llm.codecs.gemini import GenerateContent
from selfrelease.llm.codecs.gemini_interactions import Interactions
from selfrelease.llm.codecs.openai import OpenAI
from selfrelease.llm.codecs.utility import Utility
from selfrelease.llm.request import Request

CODECS: dict[str, Codec] = {
    codec.name: codec for codec in (OpenAI(), Messages(), GenerateContent(), Interactions(), Utility())
}


def codec_for(request: Request) -> Codec | None:
    """By the request alone, since one server may speak several APIs. None where it is for no model."""
    return next((codec for codec in CODECS.values() if codec.fits(request)), None)
