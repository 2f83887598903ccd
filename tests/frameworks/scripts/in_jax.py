"""Each kind of training loop that JAX has. With the argument "devices", those for two of them."""

import functools
import sys

import common
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import optax
from flax import nnx
from flax.training import train_state

jax.config.update("jax_num_cpu_devices", 2 if "devices" in sys.argv else 1)
ADAM = optax.adam(0.1)


def start():
    return {"w": jnp.ones((3, 2)), "out": jnp.ones((2, 1))}


def loss_of(params, inputs, targets):
    return jnp.mean((jnp.tanh(inputs @ params["w"]) @ params["out"] - targets) ** 2)


def optax_step(params, opt_state, inputs, targets):
    loss, gradients = jax.value_and_grad(loss_of)(params, inputs, targets)
    updates, opt_state = ADAM.update(gradients, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


def stepped(step, x, y, params=None):
    params = start() if params is None else params
    opt_state = ADAM.init(params)
    for batch in zip(x, y, strict=True):
        params, opt_state, _ = step(params, opt_state, *batch)
    return jax.tree.leaves(params)


def with_optax(x, y):
    return stepped(jax.jit(optax_step), x, y)


def donated(x, y):
    return stepped(jax.jit(optax_step, donate_argnums=(0, 1)), x, y)


def compiled_ahead(x, y):
    lowered = jax.jit(optax_step).lower(start(), ADAM.init(start()), x[0], y[0])
    return stepped(lowered.compile(), x, y)


def without_jit(x, y):
    return stepped(optax_step, x, y)


def descend(params, gradients):
    return jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, params, gradients)


def by_hand(x, y):
    params = start()
    step = jax.jit(lambda params, *batch: descend(params, jax.grad(loss_of)(params, *batch)))
    for batch in zip(x, y, strict=True):
        params = step(params, *batch)
    return params.values()


def by_hand_outside_jit(x, y):
    params, gradient_of = start(), jax.jit(jax.grad(loss_of))
    for batch in zip(x, y, strict=True):
        params = descend(params, gradient_of(params, *batch))
    return params.values()


def scanned(x, y):
    @jax.jit
    def epoch(params, opt_state, batches):
        def turn(carry, batch):
            *carry, loss = optax_step(*carry, *batch)
            return tuple(carry), loss

        return jax.lax.scan(turn, (params, opt_state), batches)

    return epoch(start(), ADAM.init(start()), (x, y))[0][0].values()


def scanned_by_hand(x, y):
    def turn(params, batch):
        loss, gradients = jax.value_and_grad(loss_of)(params, *batch)
        return descend(params, gradients), loss

    return jax.lax.scan(turn, start(), (x, y))[0].values()


def linen(x, y):
    net = nn.Sequential([nn.Dense(4), nn.tanh, nn.Dense(1)])
    params = net.init(jax.random.key(0), x[0])["params"]
    state = train_state.TrainState.create(apply_fn=net.apply, params=params, tx=ADAM)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, inputs, targets):
        def error(params):
            return jnp.mean((state.apply_fn({"params": params}, inputs) - targets) ** 2)

        return state.apply_gradients(grads=jax.grad(error)(state.params))

    for batch in zip(x, y, strict=True):
        state = step(state, *batch)
    return jax.tree.leaves(state.params)


def with_nnx(x, y):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Linear(3, 1, rngs=rngs), nnx.Dropout(0.2, rngs=rngs))
    optimizer = nnx.Optimizer(model, ADAM, wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, inputs, targets):
        loss, gradients = nnx.value_and_grad(lambda m: jnp.mean((m(inputs) - targets) ** 2))(model)
        optimizer.update(model, gradients)
        return loss

    for batch in zip(x, y, strict=True):
        step(model, optimizer, *batch)
    return jax.tree.leaves(nnx.state(model, nnx.Param))


def equinox(x, y):
    model = eqx.nn.MLP(3, 1, 4, 1, key=jax.random.key(0))
    opt_state = ADAM.init(eqx.filter(model, eqx.is_array))

    @eqx.filter_jit
    def step(model, opt_state, inputs, targets):
        gradients = eqx.filter_grad(lambda m: jnp.mean((jax.vmap(m)(inputs) - targets) ** 2))(model)
        updates, opt_state = ADAM.update(gradients, opt_state)
        return eqx.apply_updates(model, updates), opt_state

    for batch in zip(x, y, strict=True):
        model, opt_state = step(model, opt_state, *batch)
    return jax.tree.leaves(eqx.filter(model, eqx.is_array))


def keras_fit(x, y, **options):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(1, name="out"), keras.layers.Dropout(0.2, name="drop")]
    model = keras.Sequential([keras.Input((3,)), *layers])
    model.compile("adam", "mse", **options)
    rows = x.reshape(-1, 3), y.reshape(-1, 1)
    model.fit(*rows, batch_size=common.ROWS, shuffle=False, verbose=0)
    return model.get_weights()


def steps_per_execution(x, y):
    return keras_fit(x, y, steps_per_execution=4)


def sharded(x, y):
    mesh = jax.sharding.Mesh(jax.devices(), ("model",))
    places = {"w": jax.P(None, "model"), "out": jax.P()}
    params = jax.device_put(start(), {k: jax.NamedSharding(mesh, p) for k, p in places.items()})
    return stepped(jax.jit(optax_step), x, y, params)


def mapped(x, y):
    @functools.partial(jax.pmap, axis_name="rows")
    def step(params, inputs, targets):
        return descend(params, jax.lax.pmean(jax.grad(loss_of)(params, inputs, targets), "rows"))

    params = jax.tree.map(lambda weight: jnp.stack([weight] * 2), start())
    for inputs, targets in zip(x, y, strict=True):
        params = step(params, inputs.reshape(2, -1, 3), targets.reshape(2, -1, 1))
    return params.values()


PLAIN = [with_optax, donated, compiled_ahead, without_jit, by_hand, by_hand_outside_jit]
LIBRARIES = [linen, with_nnx, equinox, keras_fit, steps_per_execution]
ON_ONE = [*PLAIN, scanned, scanned_by_hand, *LIBRARIES]
common.run([sharded, mapped] if "devices" in sys.argv else ON_ONE)
