"""KERAS_BACKEND=torch twinrun resume -- python train_keras.py [--exact]"""

import keras
from noisy_data import EPOCHS, SAVE_EVERY, make_loader, start

from twinrun.checkpoint.keras import ExactResume

args = start()
loader = make_loader(args.workers)
model = keras.Sequential(
    [
        keras.Input((10,)),
        keras.layers.Dense(16, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
if args.exact:
    saver = ExactResume("checkpoints", every=SAVE_EVERY, keep=2)
else:
    saver = keras.callbacks.BackupAndRestore("checkpoints", save_freq=SAVE_EVERY)
schedule = keras.callbacks.LearningRateScheduler(lambda _, rate: float(rate) / 2)
model.fit(loader, epochs=EPOCHS, callbacks=[schedule, saver], verbose=0)
print(sum(weight.value.double().sum().item() for weight in model.weights).hex())
