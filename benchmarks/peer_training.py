"""gsplat 1.5.3's MCMC strategy with its example's rates, a fused Adam and a compiled loss."""

import time
from collections.abc import Callable

import gsplat
import numpy as np
import torch
from scipy.spatial import KDTree

import jax_splat as js

_FULL_STEPS = 30_000
_RATES = {"scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 2.5e-3 / 20}
_MEANS_RATE, _PENALTY, _FIRST_SCALE = 1.6e-4, 0.01, 0.1
_BELL = np.exp(-((np.arange(11) - 5) ** 2) / (2 * 1.5**2))
_WINDOW = (_BELL / _BELL.sum()).tolist()


@torch.compile(dynamic=False)
def _loss(x: torch.Tensor, photo: torch.Tensor) -> torch.Tensor:
    y = photo / 255
    maps = torch.stack([x, y, x * x + y * y, x * y])
    for axis in (1, 2):
        length = maps.shape[axis] - (len(_WINDOW) - 1)
        maps = sum(weight * maps.narrow(axis, i, length) for i, weight in enumerate(_WINDOW))
    mean_x, mean_y, squares, product = maps
    both, each = mean_x * mean_y, mean_x**2 + mean_y**2
    ssim = (
        (2 * both + 1e-4) * (2 * (product - both) + 9e-4) / (each + 1e-4) / (squares - each + 9e-4)
    )
    return 0.8 * (x - y).abs().mean() + 0.2 * (1 - ssim.mean())


def _tensor(array: object) -> torch.Tensor:
    return torch.tensor(np.asarray(array), dtype=torch.float32, device="cuda")


def _first_splats(capture: js.io.Capture, unit: float) -> torch.nn.ParameterDict:
    points, count = capture.points / unit, len(capture.points)
    spacing = np.sqrt(np.mean(KDTree(points).query(points, 4)[0][:, 1:] ** 2, axis=1))
    fields = {
        "means": points,
        "scales": np.log(_FIRST_SCALE * np.maximum(spacing, 1e-7))[:, None].repeat(3, axis=1),
        "quats": np.random.default_rng(0).random((count, 4)),
        "opacities": np.zeros(count),
        "sh0": (capture.point_colors[:, None] - 0.5) * 2 * np.sqrt(np.pi),
        "shN": np.zeros((count, 15, 3)),
    }
    return torch.nn.ParameterDict({name: _tensor(field) for name, field in fields.items()})


def _drawer(views: list[js.io.View], unit: float, splats: torch.nn.ParameterDict) -> Callable:
    poses = _tensor([view.camera.camera_from_world for view in views])
    poses[:, :3, 3] /= unit
    intrinsics = _tensor([view.camera.intrinsics for view in views])

    def draw(index: int, degree: int) -> torch.Tensor:
        fields = splats["means"], splats["quats"], splats["scales"].exp()
        fields += splats["opacities"].sigmoid(), torch.cat([splats["sh0"], splats["shN"]], 1)
        camera = views[index].camera
        lens = poses[index, None], intrinsics[index, None], camera.width, camera.height
        return gsplat.rasterization(*fields, *lens, sh_degree=degree, packed=False)[0][0]

    return draw


def train(capture: js.io.Capture, steps: int, budget: int) -> tuple[js.Gaussians, float]:
    """The scene, and the seconds of stepping. Its schedule is scaled to `steps`."""
    views, share = js.train.split_views(capture)[0], steps / _FULL_STEPS
    positions = np.array([view.camera.position for view in views])
    distances = np.linalg.norm(positions - positions.mean(axis=0), axis=1)
    unit = float(np.median(distances))  # The example's rates are for a world of this unit.
    splats = _first_splats(capture, unit)
    rates = _RATES | {"means": _MEANS_RATE * 1.1 * float(distances.max()) / unit}
    optimizers = {
        name: torch.optim.Adam([splats[name]], rate, eps=1e-15, fused=True)
        for name, rate in rates.items()
    }
    strategy = gsplat.MCMCStrategy(
        cap_max=budget,
        refine_start_iter=int(500 * share),
        refine_stop_iter=int(25_000 * share),
        refine_every=max(1, int(100 * share)),
    )
    state, draw = strategy.initialize_state(), _drawer(views, unit, splats)
    photos = torch.from_numpy(np.stack([view.image() for view in views])).cuda()
    random, start = np.random.default_rng(0), 0.0
    for step in range(steps):
        if step == 1:  # The first one compiles.
            torch.cuda.synchronize()
            start = time.perf_counter()
        if step % len(views) == 0:
            order = random.permutation(len(views)).tolist()
        index = order[step % len(views)]
        loss = _loss(draw(index, min(int(step / (1000 * share)), 3)), photos[index])
        loss = loss + _PENALTY * (
            splats["opacities"].sigmoid().mean() + splats["scales"].exp().mean()
        )
        loss.backward()
        rate = optimizers["means"].param_groups[0]["lr"] = rates["means"] * 0.01 ** (step / steps)
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        strategy.step_post_backward(splats, optimizers, state, step, {}, rate)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    own = {name: field.detach().cpu().numpy() for name, field in splats.items()}
    geometry = (
        own["means"] * unit,
        own["scales"] + float(np.log(unit)),
        own["quats"],
        own["opacities"],
    )
    return js.Gaussians(*geometry, js.Harmonics(own["sh0"][:, 0], own["shN"])), seconds
