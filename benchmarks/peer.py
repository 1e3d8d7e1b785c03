"""gsplat 1.5.3 on a workload, at its best: unpacked, activated and concatenated beforehand."""

from typing import Any

import gsplat
import numpy as np
import torch
from measure import Result, cotangent_for, milliseconds
from workloads import Workload

import jax_splat as js


def _tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array)).cuda()


class Gsplat:
    def __init__(self, workload: Workload) -> None:
        scene = workload.scene
        harmonics = [_tensor(scene.colors.base)[:, None], _tensor(scene.colors.rest)]
        self._fields = [
            _tensor(scene.means),
            _tensor(scene.quats),
            _tensor(scene.log_scales).exp(),
            _tensor(scene.opacity_logits).sigmoid(),
            torch.cat(harmonics, dim=1),
        ]
        for field in self._fields:
            field.requires_grad_()
        self._shape = workload.image_shape
        self._cotangent = _tensor(cotangent_for(workload)).reshape(-1, *self._shape[-3:])
        self.calls = [self._camera(camera) for camera in workload.calls]

    @staticmethod
    def _camera(camera: js.Camera) -> tuple[torch.Tensor, torch.Tensor]:
        poses = _tensor(camera.camera_from_world).reshape(-1, 4, 4)
        intrinsics = torch.eye(3, device="cuda").repeat(len(poses), 1, 1)
        intrinsics[:, :2, :2] = torch.diag_embed(_tensor(camera.focal))
        intrinsics[:, :2, 2] = _tensor(camera.center)
        return poses, intrinsics

    def _draw(self, camera: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        height, width = self._shape[-3:-1]
        return gsplat.rasterization(
            *self._fields, *camera, width, height, sh_degree=3, packed=False
        )[0]

    @torch.no_grad()
    def forward(self, camera: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return self._draw(camera)

    def both(self, camera: tuple[torch.Tensor, torch.Tensor]) -> Any:
        image = self._draw(camera)
        return image, torch.autograd.grad(image, self._fields, self._cotangent)

    def image(self, call: int) -> np.ndarray:
        return self.forward(self.calls[call]).cpu().numpy().reshape(self._shape)

    def mean_gradient(self, call: int) -> np.ndarray:
        return self.both(self.calls[call])[1][0].cpu().numpy()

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
