"""Applies TensorFlow's part of the deterministic profile, and reads its settings and versions."""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import tensorflow as tf

from twinrun_probe.frameworks.arrays.versions import Readers, required
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.session import Part, Session
from twinrun_probe.settings.profile import Profile, SeededGenerator

from .reader import TensorReader
from .wrapping import wrap

_SEED_PAIR = "tensorflow.python.framework.random_seed:get_seed"
_CONFIG = "tensorflow.python.framework.config:is_op_determinism_enabled"


def is_deterministic() -> bool:
    return bool(required(tf, _CONFIG).is_op_determinism_enabled())


def _threads() -> int:
    given = os.environ.get("TF_NUM_INTRAOP_THREADS", "")
    chosen = tf.config.threading.get_intra_op_parallelism_threads()
    return chosen or (int(given) if given.isdecimal() else 0) or len(os.sched_getaffinity(0))


SETTINGS: Readers = {
    "threads": _threads,
    "tensorflow.op_determinism": is_deterministic,
    "tensorflow.tensor_float_32": tf.config.experimental.tensor_float_32_execution_enabled,
    "tensorflow.auto_clustering": lambda: tf.config.optimizer.get_jit() or False,
    "tensorflow.eager_functions": tf.config.functions_run_eagerly,
}


def software(reader: TensorReader) -> Readers:
    def gpus() -> list[dict[str, object]]:
        visible = tf.config.get_visible_devices("GPU") if reader.devices else ()
        return [
            {
                "name": about.get("device_name", ""),
                "compute_capability": ".".join(map(str, about.get("compute_capability", ()))),
            }
            for about in map(tf.config.experimental.get_device_details, visible)
        ]

    def keras() -> str:
        module = sys.modules.get("tf_keras") or sys.modules.get("keras")
        return str(getattr(module, "__version__", ""))

    return {
        "tensorflow": lambda: f"{tf.version.VERSION}",
        "xla": lambda: tf.version.GIT_VERSION,
        "keras": keras,
        "cudnn": lambda: reader.recorder.library_version("cudnn"),
        "cublas": lambda: reader.recorder.library_version("cublas"),
        "gpus": gpus,
    }


class GlobalSeed(Part):
    """Stands for TensorFlow's global generator, whose state lies inside each random operator."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # How many operators have been made with no seed of their own, and so rely on this one.
        self.draws = 0
        self.seed: object = None
        self.set_seed = tf.random.set_seed
        self._is_installed = False

    def install(self) -> None:
        if not self._is_installed:
            self._is_installed = True
            wrap(required(tf, _SEED_PAIR), "get_seed", self._drawing)
            self.wrap_seeders(self._seeding)

    def _drawing(self, original: Function) -> Function:
        def get_seed(op_seed: object) -> Any:
            self.draws += op_seed is None
            return original(op_seed)

        return get_seed

    def _seeding(self, original: Function) -> Function:
        def pass_call_on(seed: object) -> Any:
            self.seed = seed
            return original(seed)

        return pass_call_on

    @staticmethod
    def wrap_seeders(make: Wrapping) -> None:
        v1 = tf.compat.v1
        for owner in dict.fromkeys((tf.random, tf.compat.v2.random)):
            wrap(owner, "set_seed", make)
        for owner in (v1, v1.random):
            wrap(owner, "set_random_seed", make)


def _with_global_generator(seed: Callable[[], int]) -> Wrapping:
    """Under the switch, TensorFlow refuses to make this generator by itself."""

    def make(original: Function) -> Function:
        def get_global_generator() -> Any:
            try:
                return original()
            except RuntimeError:
                with tf.init_scope():
                    tf.random.set_global_generator(tf.random.Generator.from_seed(seed()))
                return original()

        return get_global_generator

    return make


def _noting_lost_xla(session: Session, keras: ModuleType) -> None:
    def make(original: Function) -> Function:
        def model_supports_jit(model: Any) -> Any:
            supported = original(model)
            layers = model._flatten_layers()
            if not supported and is_deterministic() and all(one.supports_jit for one in layers):
                session.link.observe("XLA_DROPPED")
            return supported

        return model_supports_jit

    trainer = sys.modules.get("keras.src.trainers.trainer")
    if hasattr(trainer, "model_supports_jit") and keras.backend.backend() == "tensorflow":
        wrap(trainer, "model_supports_jit", make)


def be_deterministic(session: Session) -> None:
    tf.config.experimental.enable_op_determinism()
    wrap(tf.random, "get_global_generator", _with_global_generator(session.link.seed))
    session.imports.when_imported("keras", lambda keras: _noting_lost_xla(session, keras))


def enforce_profile(session: Session) -> None:
    profile, seed = session.part(Profile), session.part(GlobalSeed)
    if "TORCH_SEED" in profile.enforced:
        seed.install()
        tf.random.set_seed(session.link.seed())
        profile.unseeded["TENSORFLOW_SEED"] = SeededGenerator(
            "TORCH_SEED", lambda: seed.draws, owner="tensorflow"
        )
        seed.wrap_seeders(profile.noticing("TENSORFLOW_SEED"))
    # The switch has no lenient form, so a run with an operator that it refuses goes without.
    if "DETERMINISTIC_ALGORITHMS" in profile.enforced and not session.plan["lenient"]:
        if is_deterministic():
            profile.observe("SETTING_OWN", "DETERMINISTIC_ALGORITHMS")
        be_deterministic(session)
        noticing = profile.noticing("DETERMINISTIC_ALGORITHMS")
        wrap(tf.config.experimental, "enable_op_determinism", noticing)
