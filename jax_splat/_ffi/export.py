"""What `jax.export` needs to write our types as arguments and results, and to read them back."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.export

from jax_splat._backends import backends
from jax_splat._base.pickles import set_state
from jax_splat._ffi import native


def prepare_for_export(public: Iterable[object], on_use: Callable[[], None] = lambda: None) -> None:
    """Registers the kernels, and the serialisation of each Equinox module among `public`.

    `on_use` is called whenever one of them is written or read.
    """
    # A loaded function skips our lowering rule, so its handlers must be there already. Kernels that
    # do not load are reported by that rule, to programs that need them.
    backends()
    for item in public:
        if isinstance(item, type) and issubclass(item, eqx.Module):
            jax.export.register_pytree_node_serialization(
                item,
                serialized_name=f"jax_splat.{item.__name__}",
                serialize_auxdata=functools.partial(_write_static, item, on_use),
                deserialize_auxdata=functools.partial(_read_static, on_use),
                from_children=functools.partial(_assemble, item),
            )


def _field_names(cls: type, *, static: bool) -> list[str]:
    fields = dataclasses.fields(cls)
    return [field.name for field in fields if field.metadata.get("static", False) == static]


def _write_static(cls: type, on_use: Callable[[], None], auxiliary: Any) -> bytes:
    on_use()
    # The layout of `auxiliary` is Equinox's own, so the fields are read from an instance.
    children = [jax.tree.structure(None)] * len(_field_names(cls, static=False))
    item = jax.tree_util.PyTreeDef.from_node_data_and_children(
        jax.tree_util.default_registry, (cls, auxiliary), children
    ).unflatten([])
    static = {name: getattr(item, name) for name in _field_names(cls, static=True)}
    if any(isinstance(value, jax.sharding.Mesh) for value in static.values()):
        raise ValueError(
            f"a {cls.__name__} on a mesh cannot be saved in an export, since its devices cannot: "
            "let the function take and return its jax.tree.leaves."
        )
    return json.dumps({"interface": native.INTERFACE_VERSION, "static": static}).encode()


def _read_static(on_use: Callable[[], None], serialized: bytes) -> dict[str, Any]:
    on_use()
    saved = json.loads(serialized)
    if saved["interface"] > native.INTERFACE_VERSION:
        raise ValueError(
            f"This function was exported for version {saved['interface']} of jax-splat's kernel "
            f"interface, but version {native.INTERFACE_VERSION} is installed: upgrade jax-splat, "
            "or export it again."
        )
    return saved["static"]


def _assemble(cls: type, aux_data: dict[str, Any], children: Sequence[Any]) -> Any:
    # The children are placeholders, which a constructor would refuse. An older export lacks
    # the last fields, which keep their class's defaults.
    item = object.__new__(cls)
    set_state(item, dict(zip(_field_names(cls, static=False), children, strict=False)) | aux_data)
    return item
