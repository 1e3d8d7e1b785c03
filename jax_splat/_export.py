"""`export_checks`, which lets `jax.export` save a function that calls the kernels."""

import jax.export

from jax_splat._ffi import native


def export_checks() -> tuple[jax.export.DisabledSafetyCheck, ...]:
    """The `disabled_checks` that let `jax.export.export` keep calls to jax-splat's kernels."""
    allow = jax.export.DisabledSafetyCheck.custom_call
    return tuple(map(allow, native.cpu().handlers))
