"""A property for the names that we add to a class which users subclass."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    assignable_property = property
else:

    class assignable_property:
        """Like `property`, but assigning to it works, since a program may have its own attribute of that name."""

        def __init__(self, getter):
            self.fget, self.__doc__ = getter, getter.__doc__

        def __get__(self, instance, owner=None):
            return self if instance is None else self.fget(instance)
