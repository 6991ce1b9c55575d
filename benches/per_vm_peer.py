"""Times the paper network's training in PyTorch and JAX, each in the fastest form found for it.

A step draws a batch, runs forward and backward, and updates with Adam, in float32.
--models trains that many independent networks side by side, as a GPU run would.
Compilation is left out of the time. Pin the process (`taskset -c 0`) to compare one core.
Needs `pip install torch jax`.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# An array of NumPy, PyTorch or JAX.
Array = Any
Layers = list[tuple[Array, Array]]

CHANNELS = (16, 16, 32, 32, 64, 64, 64)
LOADS, WINDOW, SAMPLES = 2, 8, 4032
SHAPES = [(2 * i, o) for i, o in zip((LOADS, *CHANNELS), CHANNELS, strict=False)] + [
    (64 * (WINDOW - 1), 128),
    (128, LOADS),
]


def loss(xp: Any, relu: Callable[[Array], Array], layers: Layers, x: Array, y: Array) -> Array:
    """x is indexed by model, sample, position and load. A width-2 convolution is one matrix product."""
    models, batch = x.shape[:2]
    for depth, (weight, bias) in enumerate(layers[:-2]):
        if depth:
            x = xp.concatenate([xp.zeros_like(x[:, :, :1]), x], 2)
        pairs = xp.concatenate([x[:, :, :-1], x[:, :, 1:]], 3).reshape(models, batch * (WINDOW - 1), -1)
        x = relu(pairs @ weight + bias).reshape(models, batch, WINDOW - 1, -1)
    x = relu(x.reshape(models, batch, -1) @ layers[-2][0] + layers[-2][1]) @ layers[-1][0] + layers[-1][1]
    return xp.sqrt(((x - y) ** 2).mean((1, 2))).sum()


def torch_trainer(args: argparse.Namespace, layers: Layers, windows: Array, picks: Array) -> Callable[[], float]:
    import torch

    def tensor(array: Array) -> Array:
        return torch.tensor(array, device=args.device)

    layers = [(tensor(w).requires_grad_(), tensor(b).requires_grad_()) for w, b in layers]
    windows, picks = tensor(windows), tensor(picks)
    adam = torch.optim.Adam([p for layer in layers for p in layer], fused=True)

    def forward(pick: Array) -> Array:
        batch = windows[:, pick]
        return loss(torch, torch.relu, layers, batch[:, :, :-1], batch[:, :, -1])

    if args.engine == "torch-compile":
        forward = torch.compile(forward, mode="reduce-overhead" if args.device == "cuda" else None)

    def run() -> float:
        for pick in picks:
            adam.zero_grad()
            error = forward(pick)
            error.backward()
            adam.step()
        return float(error.item())

    return run


def jax_trainer(args: argparse.Namespace, layers: Layers, windows: Array, picks: Array) -> Callable[[], float]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "float32")
    layers, windows, picks = jax.device_put((layers, windows, picks), jax.devices(args.device)[0])
    gradient = jax.value_and_grad(lambda p, b: loss(jnp, jax.nn.relu, p, b[:, :, :-1], b[:, :, -1]))

    def step(windows: Array, state: Any, pick: Array) -> tuple[Any, Array]:
        params, m, v, t = state
        error, g = gradient(params, windows[:, pick])
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return (jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), params, m, v), m, v, t + 1), error

    def train(layers: Layers, windows: Array, picks: Array) -> Array:
        zeros = jax.tree.map(jnp.zeros_like, layers)
        return jax.lax.scan(lambda s, p: step(windows, s, p), (layers, zeros, zeros, 1.0), picks)[1][-1]

    compiled = jax.jit(train)
    return lambda: float(compiled(layers, windows, picks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", choices=["torch", "torch-compile", "jax"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", type=int, default=1)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    layers = [
        (rng.normal(0, (2 / i) ** 0.5, (args.models, i, o)).astype("f4"), np.zeros((args.models, 1, o), "f4"))
        for i, o in SHAPES
    ]
    windows = rng.random((args.models, SAMPLES, WINDOW + 1, LOADS), "f4")
    picks = rng.integers(SAMPLES, size=(args.steps, args.batch))
    run = (jax_trainer if args.engine == "jax" else torch_trainer)(args, layers, windows, picks)
    run()
    times = []
    for _ in range(3):
        started = time.perf_counter()
        error = run()
        times.append(time.perf_counter() - started)
    print(
        f"{args.engine}: last loss {error:.3f}, ms per model and step: {min(times) * 1000 / args.steps / args.models:.4f}"
    )


if __name__ == "__main__":
    main()
