"""Saves a run's state with orbax, and reads it back onto any number of devices."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from jax_splat import Harmonics
from jax_splat.train._checkpoint_faults import (
    checksums,
    hide_tracebacks,
    steps_in,
    unreadable,
    unwritable,
)
from jax_splat.train._checkpoint_layout import (
    named_arrays,
    names_and_leaves,
    spread_out,
    template_of,
)
from jax_splat.train._init import slots_for
from jax_splat.train._model import Model
from jax_splat.train._recipe import Recipe
from jax_splat.train._state import State, automatic, photo_count, shardings_of

FORMAT_VERSION = 1
_KEPT = 2
# How the names of a model's arrays begin.
_MODEL = "parameters-model_arrays"
_HEADER = {"shapes", "slots", "devices", "photos", "has_harmonics", "notes"}


class Checkpoints:
    """A folder with the last two states of a run. Each appears whole or not at all.

    Use it in a `with` block, whose end waits for the last one to be written. In a distributed run
    every process makes the same calls, on a folder that all of them see, and writes its own rows.

    If a state cannot be written, the next `save` or `wait`, or the block's end, raises `OSError`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # Here, since it takes seconds to load.
        import orbax.checkpoint as orbax

        self._orbax, self._folder = orbax, Path(folder).resolve()
        self._own_step: int | None = None  # The last one saved or restored here.
        self._has_failed, self._show_tracebacks = False, hide_tracebacks()
        self._open()

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # A failure is raised once, and never in place of an error that is on its way out.
        is_news = error is None and not self._has_failed
        with contextlib.suppress(*() if is_news else (OSError,)), self._writing():
            self._manager.close()
        self._show_tracebacks()

    @property
    def last_step(self) -> int | None:
        return (
            max(steps_in(self._folder), default=None)
            if self._has_failed
            else self._manager.latest_step()
        )

    def save(self, state: State, notes: Any = None) -> None:
        """Copies the state to the host and starts writing it. `notes` may be any JSON value."""
        step = int(state.step)
        if step == self._own_step:
            return
        if self._has_failed:  # Orbax would raise that failure again.
            self._open()
        self._check_can_add(step)
        try:
            json.dumps(notes)  # Or it would fail in the background, long after this call.
        except TypeError as error:
            raise TypeError(
                f"notes cannot be saved ({error}): convert arrays with float() or .tolist()."
            ) from None
        header = {
            "format_version": FORMAT_VERSION,
            "shapes": {name: list(array.shape) for name, array in named_arrays(state).items()},
            "slots": state.scene.count,
            "devices": 1 if state.mesh is None else state.mesh.size,
            "photos": photo_count(state.parameters),
            "has_harmonics": isinstance(state.scene.colors, Harmonics),
            "checksums": checksums(named_arrays(state)),
            "notes": notes,
        }
        items = self._orbax.args
        contents = items.Composite(
            header=items.JsonSave(header), state=items.PyTreeSave(named_arrays(state))
        )
        with self._writing():
            self._manager.save(step, args=contents)
        self._own_step = step

    def wait(self) -> None:
        """Returns once the last state is on disk."""
        with self._writing():
            self._manager.wait_until_finished()

    def restore(
        self, recipe: Recipe, *, mesh: Mesh | None = None, model: Model | None = None
    ) -> tuple[State, Any]:
        """Reads the last state and its notes. Only the recipe's budget may differ from the run's.

        A larger budget adds free slots. A smaller one drops no slot and no Gaussian. If the run
        has a model, pass one that is built alike: its arrays are replaced, and the rest is kept.
        """
        header, mesh = self._header(), automatic(mesh)
        slots = slots_for(max(header["slots"], recipe.max_gaussians), mesh)
        template = template_of(header, recipe, header["slots"], model)
        expected = {name: list(array.shape) for name, array in named_arrays(template).items()}
        if different := {
            n for n in expected | header["shapes"] if expected.get(n) != header["shapes"].get(n)
        }:
            if of_model := [name for name in different if name.startswith(_MODEL)]:
                name = min(of_model).removeprefix(_MODEL).replace("-", ".")
                raise ValueError(
                    f"{self._folder} was written with another model, or with none (model{name} "
                    "differs): from Python, pass model= as the run was started."
                )
            raise ValueError(
                f"{self._folder} was written with another recipe ({min(different)} differs): "
                "use the same degree, strategy, optimiser, and pose, exposure and lens settings."
            )
        if slots != header["slots"]:
            template = template_of(header, recipe, slots, model)
        state = self._arrays(dataclasses.replace(template, mesh=mesh))
        # Release 0.1.0 wrote none.
        if saved := header.get("checksums"):
            read = checksums(named_arrays(state))
            if any(saved.get(name, total) != total for name, total in read.items()):
                raise unreadable(self._folder, "its numbers are not those that were saved")
        if (slots, 1 if mesh is None else mesh.size) != (header["slots"], header["devices"]):
            state = spread_out(state, header["slots"])
        self._own_step = self.last_step
        return state, header["notes"]

    def _open(self) -> None:
        options = self._orbax.CheckpointManagerOptions(
            preservation_policy=self._orbax.checkpoint_managers.LatestN(_KEPT),
            cleanup_tmp_directories=not self._has_failed,  # Its threads may be writing there.
            # Or its writers would wait minutes for a folder that could not be made.
            async_options=self._orbax.AsyncOptions(create_directories_asynchronously=False),
        )
        try:
            self._manager = self._orbax.CheckpointManager(self._folder, options=options)
        except (ValueError, TypeError, AssertionError) as error:  # The last from orbax 0.11.
            raise ValueError(
                f"a checkpoint in {self._folder} has a damaged _CHECKPOINT_METADATA: copy that "
                "file again, or delete it."
            ) from error
        self._has_failed = False

    def _check_can_add(self, step: int) -> None:
        if (last := self.last_step) is None:
            return
        # Orbax takes any folder with a number for a name to be a checkpoint, and deletes old ones.
        if last != self._own_step and not (self._folder / str(last) / "header").is_dir():
            raise ValueError(
                f"{self._folder / str(last)} is not a checkpoint: give checkpoints a folder of "
                "their own."
            )
        if step <= last:
            relation = " already" if step == last else f", which is later than step {step}"
            raise ValueError(
                f"{self._folder} holds step {last}{relation}: use another folder for another run."
            )

    def _header(self) -> dict[str, Any]:
        if self.last_step is None:
            raise FileNotFoundError(f"{self._folder} holds no checkpoint: start the run afresh.")
        header = self._read(header=self._orbax.args.JsonRestore())["header"]
        version = header.get("format_version") if isinstance(header, dict) else None
        if version is None or (version == FORMAT_VERSION and _HEADER - set(header)):
            raise unreadable(self._folder, "its header is damaged")
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{self._folder} has format version {version!r}, and this jax-splat reads "
                f"{FORMAT_VERSION}: upgrade jax-splat."
            )
        return header

    def _arrays(self, template: State) -> State:
        if template.mesh is None:
            here = jax.sharding.make_single_device_sharding(jax.local_devices()[0])
            shardings = jax.tree.map(lambda _: here, template)
        else:
            shardings = shardings_of(template, template.mesh)
        leaves = list(zip(*names_and_leaves(template), jax.tree.leaves(shardings), strict=True))
        # Without `strict`, rows past the saved ones are read as zeros.
        wanted = {
            name: self._orbax.ArrayRestoreArgs(
                sharding=sharding, global_shape=leaf.shape, dtype=leaf.dtype, strict=False
            )
            for name, leaf, sharding in leaves
            if leaf.size
        }
        read = self._read(state=self._orbax.args.PyTreeRestore(restore_args=wanted))["state"]
        arrays = [
            read[name] if leaf.size else jax.device_put(np.zeros(leaf.shape, leaf.dtype), sharding)
            for name, leaf, sharding in leaves
        ]
        return jax.tree.unflatten(jax.tree.structure(template), arrays)

    def _read(self, **items: Any) -> Any:
        try:
            return self._manager.restore(self.last_step, args=self._orbax.args.Composite(**items))
        except Exception as error:  # Orbax and its stores raise many kinds, the base one too.
            raise unreadable(self._folder, error) from error

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Some of orbax's threads may have yet to fail, so their tracebacks stay hidden.
            self._has_failed, self._own_step, self._show_tracebacks = True, None, lambda: None
            if jax.process_count() == 1:  # Others may be writing still.
                for draft in self._folder.glob("[0-9]*.orbax-checkpoint-tmp*"):
                    shutil.rmtree(draft, ignore_errors=True)
            raise unwritable(self._folder, error) from error
