"""Certify a fine-tuned sentence encoder: python -m experiments.benchmark.text TRAIN.csv TEST.csv

The files have the columns `text` and `label`. It needs `transformers`, and downloads the model by name.
"""

import argparse
import functools
import math
import time

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from pacexp import certify
from pacexp.learners import FunctionLearner

MODEL, BATCH, RATE = "sentence-transformers/all-MiniLM-L6-v2", 32, 1e-4


class SentenceClassifier(torch.nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.encoder = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=classes)

    def forward(self, sentences: list[str]) -> torch.Tensor:
        return self.encoder(**self.tokenizer(sentences, padding=True, return_tensors="pt")).logits


def fine_tune(sentences: list[str], labels: np.ndarray, seed: int, epochs: int) -> SentenceClassifier:
    model, targets = SentenceClassifier(int(labels.max()) + 1).train(), torch.tensor(labels)
    optimizer = torch.optim.AdamW(model.parameters(), RATE)
    steps = epochs * math.ceil(len(labels) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps, pct_start=0.1)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                model([sentences[row] for row in rows]), targets[rows]
            ).backward()
            optimizer.step()
            schedule.step()
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--copies", default="detect")
    parser.add_argument("--epochs", type=int, default=2)
    given = parser.parse_args()
    (x, y), test = ((list(each.text), each.label) for each in map(pd.read_csv, (given.train, given.test)))
    learner = FunctionLearner(functools.partial(fine_tune, epochs=given.epochs))
    result = certify(x, y, learner, test=test, delta=0.01, copies=given.copies)
    print(result, f"{time.process_time() / 60:.1f} CPU minutes", sep="\n")
