"""Importing the package is light, and its imports point one way."""

import ast
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jax_splat as js

PROGRAM = """
import sys
import jax_splat as js

print(*sorted(sys.modules))
assert all(hasattr(js, name) for name in js.__all__)
assert callable(js.io.load)
assert not hasattr(js, "no_such_name")
"""
HEAVY = {"jax_splat.io", "jax_splat.cli", "jax_splat.train", "jax_splat.viewer"}
HEAVY |= {"jax_splat.mesh", "skimage", "trimesh"}
HEAVY |= {"PIL", "matplotlib", "optax", "orbax", "rich", "tyro", "viser"}


def test_import_starts_no_backend_and_loads_extras_only_on_first_use():
    # Starting any backend fails with this platform.
    environment = os.environ | {"JAX_PLATFORMS": "none"}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    modules = set(result.stdout.split())
    assert "jax_splat" in modules
    assert not modules & HEAVY


ROOT = Path(__file__).resolve().parents[2]
# What each layer may import besides itself.
BELOW = {
    "core": set(),
    "io": {"core"},
    "train": {"io", "core"},
    "viewer": {"io", "core"},
    "mesh": {"io", "core"},
    "cli": {"mesh", "viewer", "train", "io", "core"},
}
# Helpers that are no part of the interface, and that every layer may use.
SHARED = (
    "_base.",
    "_ffi.adam.",
    "_ffi.ssim.",
    "_ffi.export.",
    "_geometry.framing.",
    "_geometry.harmonics_rotation.",
    "_geometry.unprojection.",
)
SHARED += ("_geometry.distortion.", "_geometry.extent.", "_geometry.lenses.", "_geometry.padding.")


def layer_of(parts):
    """`parts` is a dotted name below jax_splat."""
    return parts[0] if parts and parts[0] in BELOW else "core"


def used_names(source, package):
    """Each dotted name that the source imports, or reaches through something that it imports."""
    nodes, aliases = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for item in node.names:
                top = item.name.partition(".")[0]
                aliases[item.asname or top] = item.name if item.asname else top
                yield item.name
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for item in node.names:
                aliases[item.asname or item.name] = f"{module}.{item.name}"
                yield f"{module}.{item.name}"
    for node in nodes:
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
            first, _, rest = dotted.partition(".")
            if first in aliases:
                yield f"{aliases[first]}.{rest}"


def is_allowed(name, package):
    top, *parts = name.split(".")
    if top != "jax_splat" or not parts or f"{'.'.join(parts)}.".startswith(SHARED):
        return True
    user, owner = layer_of(package.split(".")[1:]), layer_of(parts)
    if user != owner and owner not in BELOW[user]:
        return False
    if user != owner == "core" and parts[0] not in [*js.__all__, "__version__"]:
        return False
    private = [i for i, part in enumerate(parts) if part[0] == "_" and not part.endswith("__")]
    if not private:
        return True
    # A private module serves its own package and the packages inside that.
    modules = [i for i in private if ROOT.joinpath(top, *parts[:i]).is_dir()]
    innermost = max(modules, default=private[0])
    home = ".".join([top, *parts[:innermost]])
    return user == owner and f"{package}.".startswith(f"{home}.")


def violations(source, package):
    return sorted({name for name in used_names(source, package) if not is_allowed(name, package)})


def test_imports_point_one_way_and_reach_only_public_names():
    found = {}
    for path in [*ROOT.glob("jax_splat/**/*.py"), *ROOT.glob("examples/*.py")]:
        name = path.relative_to(ROOT)
        # Examples are users' programs, which stand where the command line does.
        package = "jax_splat.cli" if name.parts[0] == "examples" else ".".join(name.parts[:-1])
        found[name.as_posix()] = violations(path.read_text("utf-8"), package)
    # For type checkers only: the test above shows that these are not loaded.
    lazy = {f"jax_splat.{name}" for name in ("io", "mesh", "train", "viewer")}
    found["jax_splat/__init__.py"] = sorted(set(found["jax_splat/__init__.py"]) - lazy)
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("jax_splat", "from jax_splat.io import load"),
        ("jax_splat.io", "def f():\n    import jax_splat.train"),
        ("jax_splat.train", "import jax_splat as js\njs.viewer"),
        ("jax_splat.viewer", "from .. import train"),
        ("jax_splat.viewer", "from jax_splat.cli import main"),
        ("jax_splat.train", "from jax_splat._render import render"),
        ("jax_splat.train", "from jax_splat import _importlib"),
        ("jax_splat.cli", "import jax_splat as js\njs._ffi.native.cpu()"),
        ("jax_splat.cli", "from jax_splat.io._formats import choose_writer"),
        ("jax_splat.io", "from jax_splat.io._capture._lens import Lens"),
    ],
)
def test_each_kind_of_wrong_import_is_noticed(package, source):
    assert violations(source, package)
