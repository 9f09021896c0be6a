from functions.plants_per_light import plants_per_light


def test_the_results():
    assert plants_per_light(0) == {}
    assert plants_per_light(300) == {"sun": 1}
    assert plants_per_light(1500) == {"partial": 10, "shade": 9, "sun": 7}
