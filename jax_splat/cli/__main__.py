"""Lets `python -m jax_splat.cli` stand in for `jax-splat`."""

import sys

from jax_splat.cli import main

sys.exit(main())
