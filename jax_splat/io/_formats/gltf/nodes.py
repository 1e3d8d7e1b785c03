"""Finds where a glTF's scene places each of its meshes."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from jax_splat.io._formats.json_fields import JsonFields

_Matrix = Float[np.ndarray, "4 4"]


def placed_meshes(fields: JsonFields) -> Iterator[tuple[str, str, _Matrix]]:
    """The paths of each node with a mesh and of that mesh, and the node's global transform."""
    if not fields.keys("nodes"):
        yield from (("nodes", mesh, np.eye(4)) for mesh in fields.paths("meshes"))
        return
    pending = [(node, np.eye(4)) for node in reversed(_roots(fields))]
    seen = set()
    while pending:
        node, parent = pending.pop()
        if node in seen:
            raise fields.wrong(node, "a node that the scene holds once")
        seen.add(node)
        matrix = parent @ _local_transform(fields, node)
        if fields.has(f"{node}.mesh"):
            yield node, fields.reference(f"{node}.mesh", "meshes"), matrix
        pending += [(child, matrix) for child in reversed(_nodes(fields, f"{node}.children"))]


def _roots(fields: JsonFields) -> list[str]:
    if fields.keys("scenes"):
        return _nodes(fields, f"{fields.reference('scene', 'scenes', 0)}.nodes")
    nodes = fields.paths("nodes")
    children = {child for node in nodes for child in _nodes(fields, f"{node}.children")}
    return [node for node in nodes if node not in children]


def _nodes(fields: JsonFields, field: str) -> list[str]:
    return [fields.reference(path, "nodes") for path in fields.paths(field)]


def _local_transform(fields: JsonFields, node: str) -> _Matrix:
    def numbers(name: str, default: list[float]) -> np.ndarray:
        field = f"{node}.{name}"
        return fields.numbers(field, len(default)) if fields.has(field) else np.array(default)

    if fields.has(f"{node}.matrix"):
        return fields.numbers(f"{node}.matrix", 16).reshape(4, 4).T
    quat = numbers("rotation", [0, 0, 0, 1])
    cross = np.cross(np.eye(3), quat[:3])
    rotation = np.eye(3) + 2 * (quat[3] * cross + cross @ cross) / (quat @ quat)
    matrix = np.eye(4)
    matrix[:3, :3] = rotation * numbers("scale", [1, 1, 1])
    matrix[:3, 3] = numbers("translation", [0, 0, 0])
    return matrix
