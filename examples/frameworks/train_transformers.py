"""twinrun resume --resume-args "--resume {checkpoint}" -- python train_transformers.py"""

import torch
from noisy_data import EPOCHS, SAVE_EVERY, start
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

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
    report_to="none",
    disable_tqdm=True,
)
Trainer(model, settings, train_dataset=rows).train(resume_from_checkpoint=args.resume)
print(float(sum(weight.double().sum().item() for weight in model.parameters())).hex())
