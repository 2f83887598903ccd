"""Trains a small network in JAX, and prints the device that it was on."""

from typing import Any

import jax
import jax.numpy as jnp


def loss(weights: Any, batch: Any) -> Any:
    return jnp.mean((jnp.tanh(batch @ weights["first"]) @ weights["second"]) ** 2)


def step(weights: Any, batch: Any) -> Any:
    value, gradients = jax.value_and_grad(loss)(weights, batch)
    return jax.tree.map(lambda weight, part: weight - 0.01 * part, weights, gradients), value


first, second, *batches = jax.random.split(jax.random.key(0), 12)
weights = {
    "first": jax.random.normal(first, (64, 64)),
    "second": jax.random.normal(second, (64, 4)),
}
compiled = jax.jit(step)
for key in batches:
    weights, _ = compiled(weights, jax.random.normal(key, (32, 64)))
print(jax.default_backend())
