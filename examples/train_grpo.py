"""Trains a model to decompile PTX with TRL's GRPO, rewarded by reloom. It needs `pip install trl`, and no GPU.

Usage: python train_grpo.py MODEL ROWS.parquet FOLDER STEPS [MAX_TOKENS]

ROWS is from `reloom dataset generate --schema ptx-cuda`. A model that is never right has nothing to learn from, so
start from one that has been tuned on the pairs.
"""

import sys
from typing import Any

import datasets
import torch
import trl

import reloom


def with_prompt(row: dict[str, Any]) -> dict[str, Any]:
    return {"prompt": f"Decompile this PTX into CUDA.\n\n{row['input']}\nCUDA:\n"}


def main(model: str, source: str, folder: str, steps: str, max_tokens: str = "2048") -> None:
    rows = datasets.load_dataset("parquet", data_files=source, split="train").map(with_prompt)
    settings = trl.GRPOConfig(
        output_dir=folder,
        max_steps=int(steps),
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=int(max_tokens),
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
        logging_steps=1,
        report_to="none",
    )
    # The trainer passes the rows' other columns to the reward function, which reads `input` and `launch`.
    trl.GRPOTrainer(model=model, reward_funcs=reloom.dataset.reward, args=settings, train_dataset=rows).train()


if __name__ == "__main__":
    main(*sys.argv[1:])
