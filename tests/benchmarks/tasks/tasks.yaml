# In the mix of the SelfEvolve paper. The product sees `request`, `name` and `example`, and nothing else.
# `builds_on` is released first, from reference/. The hidden tests are hidden/<name>.py.
- kind: integration
  name: stock_value
  request: Given a Warehouse and a Catalog, return the value in cents of all units on hand.
- kind: integration
  name: shortages
  request: >-
    Given an Order and a Warehouse, return a dict from SKU to the number of units that are missing,
    for each line that wants more than is available.
- kind: integration
  name: revenue_by_account
  request: >-
    Given an OrderBook, return a dict from account to the sum in cents of the subtotals of its shipped
    orders. Leave out accounts with no shipped order.
- kind: integration
  name: cheapest_carrier
  request: >-
    Given a Parcel and a list of Carrier, return the name of the cheapest carrier that takes the parcel,
    or None if none does.
- kind: composition
  name: longest_word
  builds_on: split_words
  request: Return the longest word of a text, as split_words finds them. Of equally long ones, the first.
  example: longest_word("Up, UP and away!") == "away"
- kind: composition
  name: primes_between
  builds_on: is_prime
  request: List the primes from low to high, both included, using is_prime.
  example: primes_between(10, 17) == [11, 13, 17]
- kind: composition
  name: total_minutes
  builds_on: parse_duration
  request: Add up a list of durations with parse_duration, and return the total in whole minutes, rounded down.
  example: total_minutes(["1h", "90s"]) == 61
- kind: data
  name: rainfall_of
  request: Return the total rain in millimetres that a station measured, from data/weather.csv.
- kind: data
  name: frost_days
  request: >-
    Return the sorted dates on which a station's lowest temperature was below zero, from data/weather.csv.
- kind: data
  name: cheapest_plant
  request: >-
    Return the name of the cheapest plant in stock that suits a given light, from data/plants.json,
    or None if there is none.
- kind: data
  name: plants_per_light
  request: >-
    Count the plants of data/plants.json that cost at most a given number of cents, and return a dict
    from light to count. Leave out lights with no such plant.
