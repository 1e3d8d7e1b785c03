"""Importing the package is light."""

import os
import subprocess
import sys

PROGRAM = """
import sys
import jax_splat as js

print(*sorted(sys.modules))
assert all(hasattr(js, name) for name in js.__all__)
assert callable(js.io.load)
assert not hasattr(js, "no_such_name")
"""
HEAVY = {"jax_splat.io", "jax_splat.cli", "jax_splat.train", "jax_splat.viewer"}
HEAVY |= {"PIL", "optax", "orbax", "rich", "tyro", "viser"}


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
