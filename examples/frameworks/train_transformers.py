"""twinrun resume --resume-args "--resume {checkpoint}" -- python train_transformers.py"""

import torch
from noisy_data import EPOCHS, SAVE_EVERY, start
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from twinrun.checkpoint.transformers import ExactResume


def masked(rows: list[dict[str, torch.Tensor]]) -> dict[str, torch.Tensor]:
    tokens = torch.stack([row["input_ids"] for row in rows])
    return {"input_ids": tokens * (torch.rand(tokens.shape) > 0.15), "labels": tokens}


args = start()
rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (64, 12))]
config = GPT2Config(
    vocab_size=50, n_positions=12, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
settings = TrainingArguments(
    "checkpoints",
    num_train_epochs=EPOCHS,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    save_steps=SAVE_EVERY,
    eval_strategy="epoch",
    dataloader_num_workers=args.workers,
    report_to="none",
    disable_tqdm=True,
)
trainer = Trainer(model, settings, masked, train_dataset=rows, eval_dataset=rows[:8])
if args.exact:
    ExactResume(trainer)
trainer.train(resume_from_checkpoint=args.resume)
print(float(sum(weight.double().sum().item() for weight in model.parameters())).hex())
