"""A small BERT learns whether two tokens are equal, under Hugging Face's `Trainer`. Nothing is downloaded."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    EvalPrediction,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
pairs = torch.randint(1, 3, (384, 2), generator=torch.Generator().manual_seed(0))
items = [{"input_ids": pair, "labels": int(pair[0] == pair[1])} for pair in pairs]
set_seed(arguments.seed)
config = BertConfig(
    vocab_size=3, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
)


def accuracy(found: EvalPrediction) -> dict[str, float]:
    return {"accuracy": (found.predictions.argmax(1) == found.label_ids).mean()}


model = BertForSequenceClassification(config)
Trainer(
    model, arguments, train_dataset=items[:320], eval_dataset=items[320:], compute_metrics=accuracy
).train()
