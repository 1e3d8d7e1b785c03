"""The stages of finding poses, in order. Each is done once."""

import dataclasses
from typing import Any

import numpy as np

from jax_splat._base.text import say
from jax_splat.io._capture import listing
from jax_splat.io._poses._colmap import run_colmap
from jax_splat.io._poses._inputs import Input
from jax_splat.io._poses._photos import copy_photos
from jax_splat.io._poses._progress import Show, stage_progress
from jax_splat.io._poses._record import Record
from jax_splat.io._poses._upright import upright_rotation
from jax_splat.io._poses._verdict import Verdict
from jax_splat.io._poses._workspace import Workspace

# Up to these, matching every pair costs about as much as choosing among them.
_ALL_PAIRS_OF_FRAMES, _ALL_PAIRS_OF_PHOTOS = 30, 60
# How many look-alikes each is matched with. A frame's closest ones are known already.
_SIMILAR_FRAMES, _SIMILAR_PHOTOS = 12, 25


@dataclasses.dataclass(frozen=True)
class Stages:
    source: Input
    space: Workspace
    record: Record
    quiet: bool

    def run(self) -> None:
        is_video, options = self.source.is_video, self.record.options
        if self.record.stages:
            say(f"Going on with the work in {self.space.work}.", quiet=self.quiet)
        cameras = self._stage("pictures", "Picking frames" if is_video else "Reading photos")
        names = sorted(name for camera in cameras for name in camera["names"])
        count, kind = len(names), self.source.kind
        verdict = Verdict(self.source, options["lens"], count)
        verdict.check_pictures()
        self._stage("features", "Finding features", cameras=cameras, lens=options["lens"])
        if count <= (_ALL_PAIRS_OF_FRAMES if is_video else _ALL_PAIRS_OF_PHOTOS):
            self._stage("match_all", f"Matching all pairs of {kind}")
        else:
            self._stage("match_neighbors", f"Matching neighbouring {kind}")
            similar = _SIMILAR_FRAMES if is_video else _SIMILAR_PHOTOS
            self._stage("match_similar", f"Matching similar {kind}", count=similar)
        model = self._stage("reconstruct", "Finding poses")
        verdict.check_model(model, self.space.work / "images")
        posed = sorted(model["rotations"])
        rotation = upright_rotation(np.array([model["rotations"][name] for name in posed]))
        unposed = sorted({*names} - {*posed})
        self._stage("write_model", "Writing the model", rotation=rotation.tolist())
        self.space.publish()
        rest = f", all but {listing(unposed)}," if unposed else ""
        say(f"Posed {verdict.share(model)}{rest} in {self.space.path}.", quiet=self.quiet)
        verdict.warn_if_partial(model)

    def _stage(self, name: str, title: str, /, **arguments: Any) -> Any:
        stages = self.record.stages
        if name not in stages:
            with stage_progress(title, quiet=self.quiet) as show:
                if name == "pictures":
                    stages[name] = self._copy_pictures(show)
                else:
                    count = sum(len(camera["names"]) for camera in stages["pictures"])
                    stages[name] = run_colmap(name, arguments, self.space.work, count, show)
            self.record.write(self.space.work)
        return stages[name]

    def _copy_pictures(self, show: Show) -> list[dict[str, Any]]:
        folder, options = self.space.new_images_folder(), self.record.options
        if not self.source.is_video:
            return copy_photos(self.source, folder, options["max_side"], show)
        from jax_splat.io._poses._frames import copy_frames  # It imports PyAV.

        return copy_frames(self.source.path, folder, options["frames"], options["max_side"], show)
