"""Reading a library's code, for the tests that guard our use of its private parts."""

import inspect
from pkgutil import resolve_name


def parameters(function):
    """Its parameters' names, without `self`, as in "pool, signal, **options"."""
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    _, *others = inspect.signature(function).parameters.values()
    return ", ".join(stars.get(each.kind, "") + each.name for each in others)


def names_used_by(path):
    """The attributes and globals that a function or property uses, as in `names_used_by("module:Class.method")`."""
    found = resolve_name(path)
    function = getattr(found, "fget", None) or getattr(found, "callback", None) or found
    codes, names = [inspect.unwrap(function).__code__], set()
    for code in codes:
        names.update(code.co_names)
        codes += filter(inspect.iscode, code.co_consts)
    return names


def overrides(cls):
    """The names that the class defines again, after a base class."""
    return {name for name in vars(cls) if not name.startswith("__") and hasattr(cls.__base__, name)}
