"""Describes the public interface, one promise to a line, and compares that with the record.

`python tests/public_interface.py` adds new promises to `public_interface.txt`. It refuses to drop
or change one that is there.
"""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import os
import re
import sys
from pathlib import Path
from unittest import mock

from jax_splat import cli

RECORD = Path(__file__).with_suffix(".txt")
HEADER = "# What users may rely on. Written by `python tests/public_interface.py`: do not edit.\n"
MODULES = {
    f"js{suffix}": importlib.import_module(f"jax_splat{suffix}")
    for suffix in ("", ".io", ".mesh", ".train", ".viewer")
}
PROTOCOLS = {"__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}


def spelled(value):
    """A default, in words that depend on no library's `repr`."""
    if dataclasses.is_dataclass(value):
        usual = vars(type(value)())
        changes = [f"{name}={spelled(v)}" for name, v in vars(value).items() if v != usual[name]]
        return f"{type(value).__name__}({', '.join(changes)})"
    return value.__name__ if callable(value) else repr(value)


def parameters_of(path, function, *, skip=0):
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    # Such a class is made only by the library.
    if any(parameter.name.startswith("_") for parameter in parameters):
        return
    for position, parameter in enumerate(parameters, 1):
        words = [parameter.kind.description]
        if parameter.kind < parameter.VAR_POSITIONAL:
            words.append(f"position {position}")
        if parameter.default is not parameter.empty:
            words.append(f"default {spelled(parameter.default)}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            words.append("required")
        yield f"{path}({parameter.name})", ", ".join(words)


def attributes_of(cls):
    """Those that the class's own body declares, or sets on `self`."""
    yield from inspect.get_annotations(cls)
    for node in ast.walk(ast.parse(inspect.getsource(cls))):
        is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_set and ast.unparse(node.value) == "self":
            yield node.attr


def members_of(path, cls):
    ours = [base for base in cls.__mro__ if is_ours(base)]
    names = {name for base in ours for name in (*vars(base), *attributes_of(base))}
    fields = {f.name: f for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    for name in sorted(name for name in names if name[0] != "_" or name in PROTOCOLS):
        member, here = inspect.getattr_static(cls, name, None), f"{path}.{name}"
        if name in fields:
            yield here, "static field" if fields[name].metadata.get("static") else "field"
        elif isinstance(member, property):
            yield here, "property"
        elif isinstance(member, classmethod | staticmethod):
            yield here, "class method"
            yield from parameters_of(here, getattr(cls, name))
        elif callable(method := getattr(cls, name, None)):
            is_abstract = name in getattr(cls, "__abstractmethods__", ())
            yield here, "method, required" if is_abstract else "method"
            if name not in PROTOCOLS:
                yield from parameters_of(here, method, skip=1)
        else:
            yield here, "attribute"


def is_ours(cls):
    return cls.__module__.partition(".")[0] == "jax_splat"


def promises_of(path, item):
    if not inspect.isclass(item):
        yield path, "function"
        yield from parameters_of(path, item)
        return
    yield path, "class"
    for base in item.__mro__[1:]:
        if base.__name__[0] != "_" and (is_ours(base) or base in (tuple, ValueError)):
            yield f"{path}[{base.__name__}]", "base class"
    yield from parameters_of(
        path, item.__new__ if issubclass(item, tuple) else item.__init__, skip=1
    )
    yield from members_of(path, item)


def python_promises():
    yield "js.__version__", type(MODULES["js"].__version__).__name__
    yield from promises_of("jax_splat.cli.main", cli.main)
    for prefix, module in MODULES.items():
        for name in module.__all__:
            yield from promises_of(f"{prefix}.{name}", getattr(module, name))


def printed(*arguments):
    # The help has boxes only on a stream in UTF-8.
    text = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with (
        mock.patch.dict(os.environ, COLUMNS="1000"),
        contextlib.redirect_stdout(text),
        contextlib.suppress(SystemExit),
    ):
        cli.main(arguments)
    text.seek(0)
    return re.sub(r"\x1b\[[\d;]*m", "", text.read())


def arguments_of(path, help_text):
    """Read from the parser's help, since tyro has no lasting way to hand out the parser itself."""
    rows = "\n".join(re.findall(r"^│ (.*?) *│$", help_text, re.MULTILINE))
    position = 0
    for usage, description in re.findall(r"^(\S+(?: \S+)*)(.*(?:\n .*)*)", rows, re.MULTILINE):
        ending = re.search(r"\((required|default: .*)\)$", " ".join(description.split()))
        need = [ending[1].replace(":", "", 1)] if ending else []
        if not usage.startswith("-"):
            position += 1
            yield f"{path} <{position}>", ", ".join([usage, *need])
            continue
        for spelling in usage.split(", "):
            flag, *values = spelling.split()
            yield f"{path} {flag}", ", ".join([f"takes {len(values)}", *need])
            for choices in re.findall(r"\{(.*?)\}", spelling):
                for choice in choices.split(","):
                    yield f"{path} {flag}={choice}", "choice"


def command_promises():
    if printed("--version").startswith("jax-splat "):
        yield "jax-splat --version", "takes 0"
    for command in re.findall(r"\{(.*?)\}", printed("--help"))[0].split(","):
        yield f"jax-splat {command}", "command"
        yield from arguments_of(f"jax-splat {command}", printed(command, "--help"))


def current():
    return dict([*python_promises(), *command_promises()])


def read(record):
    lines = record.read_text("utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def broken(recorded, found):
    """Each way in which a program that was written against `recorded` could fail with `found`."""
    for name, promise in recorded.items():
        if name not in found:
            yield f"{name} is gone, but was promised as: {promise}"
        # What was required may become optional.
        elif found[name] != promise and not (
            promise.endswith(", required")
            and found[name].startswith(promise.removesuffix("required") + "default ")
        ):
            yield f"{name} was promised as: {promise}; but it is: {found[name]}"
    for name, promise in found.items():
        owner = re.sub(r"(\(\w+\)|\.\w+| \S+)$", "", name)
        if name not in recorded and owner in recorded and promise.endswith(", required"):
            yield f"{name} is new and required, so existing uses of {owner} fail: give it a default"


def write(record, found):
    if problems := list(broken(read(record) if record.exists() else {}, found)):
        sys.exit("\n".join(["Nothing was recorded. Keep these promises:", *problems]))
    lines = (f"{name}: {promise}\n" for name, promise in found.items())
    record.write_text(HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    write(RECORD, current())
