from depot.shipping import Carrier, Parcel
from functions.cheapest_carrier import cheapest_carrier

CARRIERS = [Carrier("van", 900, 10), Carrier("post", 200, 300), Carrier("bike", 100, 0, max_grams=1000)]


def test_the_results():
    assert cheapest_carrier(Parcel(weight_grams=800), CARRIERS) == "bike"
    assert cheapest_carrier(Parcel(weight_grams=1500), CARRIERS) == "post"
    assert cheapest_carrier(Parcel(weight_grams=5000), CARRIERS) == "van"
    assert cheapest_carrier(Parcel(weight_grams=50000), CARRIERS) is None
