"""gsplat 1.5.3 on a workload, at its best: unpacked, activated and concatenated beforehand."""

from typing import Any

import gsplat
import jax
import jax.numpy as jnp
import torch
from measure import Result, milliseconds
from workloads import Workload

import jax_splat as js

_Camera = tuple[torch.Tensor, torch.Tensor]


def _tensor(array: jax.Array) -> torch.Tensor:
    return torch.from_dlpack(array.block_until_ready()).clone()


def _array(tensor: torch.Tensor) -> jax.Array:
    torch.cuda.synchronize()
    return jnp.from_dlpack(tensor.detach().contiguous())


class Gsplat:
    """`cotangent` is that of the image, or of the image and the depth."""

    def __init__(self, workload: Workload, cotangent: Any) -> None:
        scene, self._keywords = workload.scene, {"packed": False}
        if isinstance(scene.colors, js.Harmonics):
            colors = torch.cat([_tensor(scene.colors.base)[:, None], _tensor(scene.colors.rest)], 1)
            self._keywords["sh_degree"] = scene.colors.degree
        else:
            colors = _tensor(scene.colors)
        if workload.depth:
            self._keywords["render_mode"] = "RGB+ED"
            cotangent = jnp.concatenate([cotangent[0], cotangent[1][..., None]], axis=-1)
        self._rasterize = gsplat.rasterization
        if workload.options.footprint == "surfel":
            self._rasterize = gsplat.rasterization_2dgs
        elif workload.options.footprint == "ray":
            self._keywords |= {"with_ut": True, "with_eval3d": True}
        if (distortion := workload.calls[0].distortion) is not None:
            k = _tensor(distortion)[None]
            radial, tangential = k[:, [0, 1, 4, 5, 6, 7]], k[:, 2:4].contiguous()
            self._keywords |= {"radial_coeffs": radial, "tangential_coeffs": tangential}
        self._fields = [
            _tensor(scene.means),
            _tensor(scene.quats),
            _tensor(scene.log_scales).exp(),
            _tensor(scene.opacity_logits).sigmoid(),
            colors,
        ]
        for field in self._fields:
            field.requires_grad_()
        self._workload = workload
        self._cotangent = _tensor(cotangent if workload.batch else cotangent[None])
        self.calls = [self._camera(camera) for camera in workload.calls]

    def _camera(self, camera: js.Camera) -> _Camera:
        batch = self._workload.batch or (1,)
        intrinsics = torch.eye(3, device="cuda").repeat(*batch, 1, 1)
        intrinsics[..., :2, :2] = torch.diag_embed(_tensor(camera.focal))
        intrinsics[..., :2, 2] = _tensor(camera.center)
        return _tensor(camera.camera_from_world).reshape(*batch, 4, 4), intrinsics

    def _draw(self, camera: _Camera) -> torch.Tensor:
        height, width = self._workload.size
        return self._rasterize(*self._fields, *camera, width, height, **self._keywords)[0]

    @torch.no_grad()
    def forward(self, camera: _Camera) -> torch.Tensor:
        return self._draw(camera)

    def both(self, camera: _Camera) -> Any:
        image = self._draw(camera)
        return image, torch.autograd.grad(image, self._fields, self._cotangent)

    def image(self, call: int) -> jax.Array:
        image = _array(self.forward(self.calls[call]))
        return image if self._workload.batch else image[0]

    def mean_gradient(self, call: int) -> jax.Array:
        return _array(self.both(self.calls[call])[1][0])

    def measure(self) -> Result:
        times = [
            milliseconds(run, self.calls, wait=lambda _: torch.cuda.synchronize())
            for run in (self.forward, self.both)
        ]
        held = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        for camera in self.calls:
            self.both(camera)
        peak = torch.cuda.max_memory_allocated() - held
        torch.cuda.empty_cache()
        return Result(*times, peak)
