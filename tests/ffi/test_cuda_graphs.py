"""XLA records a training step into a CUDA graph, and replaying it gives the right answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scenes

VIEW = scenes.View()


def graphs_by_kernel(folder):
    """For each kernel that ran, whether it was launched from a graph."""
    profile = jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
    lines = (line for plane in profile.planes if "GPU" in plane.name for line in plane.lines)
    events = (event for line in lines if "Stream" in line.name for event in line.events)
    return {event.name: "cuda_graph_id" in dict(event.stats) for event in events}


@pytest.mark.filterwarnings("ignore:builtin type event_stats")
def test_a_jitted_step_is_captured_and_replays_right_on_other_inputs(tmp_path):
    if jax.default_backend() != "gpu":
        pytest.skip("CUDA graphs need a GPU")

    def step(inputs):
        loss, gradient = jax.value_and_grad(lambda x: jnp.sum(scenes.draw(x, VIEW)["image"] ** 2))(
            inputs
        )
        return loss, jax.tree.map(lambda g: -0.5 * g, gradient)

    captured = jax.jit(step, compiler_options={"xla_gpu_graph_min_graph_size": 1})
    # The swollen scene overflows the finest cells, which the recorded graph must cope with.
    plain, other = (scenes.random_inputs(seed, 5000, VIEW) for seed in (0, 1))
    swollen = other | {"log_scales": other["log_scales"] + 3}
    jax.block_until_ready([captured(plain) for _ in range(3)])
    with jax.profiler.trace(tmp_path):
        results = jax.block_until_ready([captured(x) for x in (other, swollen, plain)])

    ours = {
        name: is_graph
        for name, is_graph in graphs_by_kernel(tmp_path).items()
        if "jax_splat" in name
    }
    assert any("blend_kernel" in name for name in ours)
    assert any("project_backward_kernel" in name for name in ours)
    assert all(ours.values())
    for inputs, (loss, update) in zip((other, swollen, plain), results, strict=True):
        eager_loss, eager_update = step(inputs)
        assert loss == pytest.approx(eager_loss, rel=1e-5)
        for name, expected in eager_update.items():
            assert np.linalg.norm(update[name] - expected) <= 1e-4 * np.linalg.norm(expected), name
