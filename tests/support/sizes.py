"""Values for the tests of limits."""


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"in": value}
    return value
