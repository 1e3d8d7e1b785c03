"""Whether the pictures and their poses will make a scene, and what to change if they will not."""

from pathlib import Path
from typing import Any

from jax_splat._base.arguments import argument
from jax_splat.io._messages import warn
from jax_splat.io._poses._inputs import LEAST_PHOTOS, Input

# So many make a scene, even if they are under half of the pictures.
_ENOUGH_POSED = 20
# The share under which a model that has others beside it has fallen apart.
_JOINED = 0.8


class Verdict:
    """On `count` pictures. A `model` is the result of the stage `reconstruct`."""

    def __init__(self, source: Input, lens: str, count: int) -> None:
        self._source, self._lens, self._count = source, lens, count

    def check_pictures(self) -> None:
        source = self._source
        if self._count < LEAST_PHOTOS:
            usable = "different" if source.is_video else "readable"
            raise ValueError(
                f"{source.path} has only {self._count} {usable} {source.kind}, which is too few. "
                f"{self._advice()}"
            )

    def check_model(self, model: dict[str, Any], images: Path) -> None:
        path, kind = self._source.path, self._source.kind
        if model.get("only_turns"):
            raise ValueError(
                f"the {kind} of {path} were all taken from one spot, which shows no depth: walk "
                "around the subject, or step sideways between views."
            )
        if len(model["rotations"]) < max(LEAST_PHOTOS, min(_ENOUGH_POSED, self._count / 2)):
            raise ValueError(
                f"only {self.share(model)} of {path} could be posed, which is too few. "
                f"{self._advice()} The {kind} are in {images}."
            )

    def warn_if_partial(self, model: dict[str, Any]) -> None:
        if len(model["rotations"]) < self._count * (_JOINED if model["pieces"] > 1 else 0.5):
            message = f"only {self.share(model)} are joined in the model. {self._advice()}"
            warn(self._source.path, message)

    def share(self, model: dict[str, Any]) -> str:
        return f"{len(model['rotations']):,} of {self._count:,} {self._source.kind}"

    def _advice(self) -> str:
        overlap = (
            f"Move slowly in good light, or raise {argument('frames')}"
            if self._source.is_video
            else "Take sharp photos that each share two thirds of the view with the next"
        )
        is_pinhole = self._lens == "pinhole"
        return (
            "Walk around the subject, since turning on the spot shows no depth. "
            f"{overlap}. Keep textured things that stand still in view."
            + f" For a fisheye or an action camera, pass {argument('lens', 'fisheye')}."
            * is_pinhole
        )
