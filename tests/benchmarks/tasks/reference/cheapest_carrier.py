from depot.shipping import Carrier, Parcel


def cheapest_carrier(parcel: Parcel, carriers: list[Carrier]) -> str | None:
    willing = [carrier for carrier in carriers if carrier.takes(parcel)]
    return min(willing, key=lambda carrier: carrier.quote_cents(parcel)).name if willing else None
