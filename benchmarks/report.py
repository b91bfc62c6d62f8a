"""The one line of JSON with which a driver ends."""

import json
from importlib.metadata import version


def report(figures, packages):
    rounded = {name: round(value, 3) for name, value in figures.items()}
    print(json.dumps({"figures": rounded, "versions": {name: version(name) for name in packages}}))
