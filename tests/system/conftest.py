from tests.stand_ins import nvidia  # noqa: F401 - a fixture that the window's tests use too
