"""twinrun resume --resume-args "--resume {checkpoint}" -- python train_lightning.py [--exact]"""

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from noisy_data import EPOCHS, SAVE_EVERY, Batch, make_loader, make_model, start

from twinrun.checkpoint.lightning import ExactResume


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.net = make_model()

    def training_step(self, batch: Batch) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch: Batch) -> None:
        self.log("val_loss", self.training_step(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=self.hparams["rate"])


args = start()
loader, model = make_loader(args.workers), Classifier(1e-2)
callbacks: list[Callback] = [ModelCheckpoint("checkpoints", every_n_train_steps=SAVE_EVERY)]
if args.exact:
    callbacks.append(ExactResume())
trainer = lightning.Trainer(
    max_epochs=EPOCHS,
    callbacks=callbacks,
    logger=False,
    enable_progress_bar=False,
    enable_model_summary=False,
)
trainer.fit(model, loader, make_loader(0), ckpt_path=args.resume)
print(float(sum(weight.double().sum().item() for weight in model.parameters())).hex())
