"""Programs and scripts that were written against a release keep working."""

import ast
import functools
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from public_interface import (
    MODULES,
    RECORD,
    arguments_of,
    broken,
    current,
    is_ours,
    printed,
    promises_of,
    python_promises,
    read,
    write,
)

import jax_splat as js

REFERENCE = Path(__file__).resolve().parents[2] / "docs" / "api.md"


@pytest.fixture(scope="module")
def found():
    return current()


def test_every_recorded_promise_is_kept(found):
    problems = list(broken(read(RECORD), found))
    assert not problems, "\n".join(["Released programs would break:", *problems])


def test_every_addition_is_recorded(found):
    recorded = read(RECORD)
    if list(broken(recorded, found)):
        pytest.skip("a broken promise comes first")
    new = [name for name, promise in found.items() if recorded.get(name) != promise]
    assert not new, f"{new} is new: record it with `python tests/public_interface.py`"


@pytest.mark.parametrize("prefix", MODULES)
def test_a_module_shows_only_what_it_lists(prefix):
    shown = {name for name in vars(MODULES[prefix]) if not name.startswith("_")}
    packages = {"cli", "io", "mesh", "train", "viewer"} if prefix == "js" else set()
    assert shown - packages == set(MODULES[prefix].__all__)


def test_every_other_module_is_private():
    names = [module.name for module in pkgutil.walk_packages(js.__path__, "jax_splat.")]
    public = {name.removeprefix("jax_splat.") for name in names if "._" not in name}
    assert public == {"cli", "io", "mesh", "train", "viewer"}


def test_the_reference_shows_everything_public():
    """It shows docstrings and signatures, so any other member must be named in a text."""
    page, promises = REFERENCE.read_text("utf-8"), dict(python_promises())
    listed = re.findall(r"^::: jax_splat(\S+)$", page, re.MULTILINE)
    public = {f"{p}.{name}": getattr(m, name) for p, m in MODULES.items() for name in m.__all__}
    assert sorted(f"js{name}" for name in listed) == sorted([*public, "js.cli.main"])

    @functools.cache
    def documented(item):
        """The names in its source that have a docstring."""
        tree = ast.parse(inspect.getsource(item))
        nodes = [n for n in ast.walk(tree) if isinstance(n, ast.ClassDef | ast.FunctionDef)]
        return {node.name for node in nodes if ast.get_docstring(node)}

    missing = [name for name, item in public.items() if item.__name__ not in documented(item)]
    for path in promises:
        owner, _, member = path.rpartition(".")
        if owner in public and re.fullmatch(r"[a-z]\w*", member) and f"`{member}" not in page:
            # What a class inherits is told once, with its base.
            bases = [base for base in public[owner].__mro__ if is_ours(base)]
            texts = " ".join(base.__doc__ or "" for base in bases)
            is_told = f"{owner}({member})" in promises or re.search(rf"\b{member}[:,`]", texts)
            if not (is_told or any(member in documented(base) for base in bases)):
                missing.append(path)
    assert missing == []


def draw(scene, size=1, *, fast=False): ...


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (lambda scene, size=1: 0, "draw(fast) is gone"),
        (lambda gaussians, size=1, *, fast=False: 0, "draw(scene) is gone"),
        (lambda scene, size=2, *, fast=False: 0, "default 2"),
        (lambda scene, size, *, fast=False: 0, "draw(size) was promised"),
        (lambda scene, *, size=1, fast=False: 0, "but it is: keyword-only"),
        (lambda scene, new=0, size=1, *, fast=False: 0, "position 3"),
        (lambda scene, size=1, *, fast=False, new: 0, "draw(new) is new and required"),
    ],
)
def test_a_breaking_change_is_named_and_cannot_be_recorded(tmp_path, changed, complaint):
    record = tmp_path / "record.txt"
    write(record, dict(promises_of("draw", draw)))
    before = record.read_text()
    with pytest.raises(SystemExit, match=re.escape(complaint)):
        write(record, dict(promises_of("draw", changed)))
    assert record.read_text() == before


def test_an_addition_can_be_recorded(tmp_path):
    record = tmp_path / "record.txt"
    write(record, dict(promises_of("draw", draw)))
    write(record, dict(promises_of("draw", lambda scene=None, size=1, *, new=3, fast=False: 0)))
    assert read(record)["draw(new)"] == "keyword-only, default 3"


def test_flags_are_read_from_the_parser():
    found = dict(arguments_of("render", printed("render", "--help")))
    assert found["render <1>"] == "SCENE, required"
    assert found["render -o"] == found["render --output"] == "takes 1, required"
    assert found["render --eye"] == "takes 3, default None"
    assert found["render --overwrite"] == "takes 0, default False"
    assert found["render --up=-z"] == "choice"
