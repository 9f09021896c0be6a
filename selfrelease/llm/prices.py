"""What a model's tokens cost: as selfrelease.yaml says, or else as the genai-prices package lists."""

from dataclasses import dataclass

from pydantic import Field

from selfrelease.core.strict import Strict

USUAL_OUTPUT_CAP = 8192


class Price(Strict):
    """In US dollars a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    max_output_tokens: int = Field(USUAL_OUTPUT_CAP, gt=0)
    """The cap put on a request that has none while `--budget-usd` is in force."""

    def of(self, read: int, written: int, cached: tuple[int, int] = (0, 0)) -> float:
        return (read * self.input + written * self.output) / 1e6


@dataclass(frozen=True)
class ListedPrice:
    """It knows the rates for cached tokens and for long prompts."""

    model: str
    provider: str
    max_output_tokens: int = USUAL_OUTPUT_CAP

    @classmethod
    def find(cls, model: str, url: str | None) -> "ListedPrice | None":
        """With no address, the provider is told from the model's name."""
        from genai_prices import Usage, calc_price

        try:
            return cls(model, calc_price(Usage(input_tokens=1), model, provider_api_url=url).provider.id)
        except LookupError:
            return None

    def of(self, read: int, written: int, cached: tuple[int, int] = (0, 0)) -> float:
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=max(read, sum(cached)),
            output_tokens=written,
            cache_read_tokens=cached[0],
            cache_write_tokens=cached[1],
        )
        return float(calc_price(usage, self.model, provider_id=self.provider).total_price)
