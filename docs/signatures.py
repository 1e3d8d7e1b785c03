"""A Griffe extension that makes the API reference show signatures as users call them."""

import contextlib
import re

import griffe


class Signatures(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        """Equinox modules and named tuples take their fields as arguments, as dataclasses do."""
        if {"eqx.Module", "NamedTuple"} & {str(base) for base in cls.bases}:
            dataclass = griffe.ExprName("dataclasses.dataclass")
            cls.decorators.append(griffe.Decorator(dataclass, lineno=None, endlineno=None))
            for field in cls.attributes.values():
                if str(field.value) == "eqx.field(static=True)":
                    field.value = None
        # A class with private fields is made only by the library.
        if any(re.match("_[a-z]", name) for name in cls.attributes):
            cls.decorators.clear()

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """A default that is one of the package's constants is shown by its value."""
        for parameter in func.parameters:
            default = parameter.default
            if isinstance(default, griffe.ExprName) and default.name.isupper():
                # Griffe does not see names that are assigned by unpacking.
                with contextlib.suppress(KeyError):
                    parameter.default = func.modules_collection[default.canonical_path].value
