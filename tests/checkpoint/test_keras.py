"""The Keras callback, where training is wrapped for several devices."""

import numpy as np
import torch


def test_it_saves_the_base_model_and_resumes_by_epoch(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    import keras

    from twinrun.checkpoint.keras import ExactResume

    def fit(folder, epochs, wrapped):
        keras.utils.set_random_seed(0)
        layers = [keras.Input((3,)), keras.layers.Dense(4), keras.layers.Dropout(0.5)]
        model = base = keras.Sequential([*layers, keras.layers.Dense(1)])
        if wrapped:
            spread = keras.layers.TorchModuleWrapper(torch.nn.DataParallel(base))
            model = keras.Sequential([keras.Input((3,)), spread])
        model.compile("adam", "mse")
        x = np.random.rand(16, 3)
        saver = ExactResume(tmp_path / folder)
        model.fit(x, x.sum(1), batch_size=4, epochs=epochs, callbacks=[saver], verbose=0)
        return [weight.value.tolist() for weight in base.weights]

    weights = fit("wrapped", 1, wrapped=True)
    saved = torch.load(tmp_path / "wrapped/step-00000001.pt", weights_only=True)["parts"]
    assert [tensor.tolist() for tensor in saved["model"].values()] == weights
    assert len(saved["seeds"]) == 1
    assert fit("wrapped", 3, wrapped=True) == fit("whole", 3, wrapped=True)
