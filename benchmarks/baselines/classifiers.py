"""Training a classifier as GigaCheck does, as Advacheck does, and with transformers' Trainer."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import peft
import torch
import transformers
from torch import Tensor, nn

from benchmarks.baselines.base import Baseline, Example
from detectors.training.build import Setup
from detectors.training.phase import Crop, Phase


class _Classifier(Baseline):
    def loss(self, examples: Sequence[Example]) -> Tensor:
        labels = torch.tensor([example.target.label for example in examples], device=self.device)
        return nn.functional.cross_entropy(self.predict(examples).float(), labels)

    def pooled(self, examples: Sequence[Example]) -> Tensor:
        """The last token's state in a causal encoder, and else the first's."""
        states = self.encoder(**self.inputs(examples)).last_hidden_state
        return states[range(len(examples)), [len(example) - 1 if self.causal else 0 for example in examples]]


class PublishedLora(_Classifier):
    name = "the published recipe"
    phases = (
        Phase(
            "lora",
            epochs=20,
            batch_rows=64,
            lr=3e-5,
            weight_decay=0.0,
            warmup_steps=20,
            final_lr_share=0.5,
            crop=Crop(),
        ),
    )
    pads_to_window = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        targets = r".*\.(q_proj|v_proj|query|value|query_proj|value_proj)"
        adapter = peft.LoraConfig(r=8, lora_alpha=16, lora_dropout=0.1, target_modules=targets)
        self.encoder = peft.get_peft_model(self.load(), adapter)
        layers = [
            nn.Dropout(0.1),
            nn.Linear(self.width, self.width),
            nn.Tanh(),
            nn.Dropout(0.1),
            nn.Linear(self.width, 2),
        ]
        self.head = nn.Sequential(*layers).to(self.device)

    def predict(self, examples: Sequence[Example]) -> Tensor:
        with self.computing():
            return self.head(self.pooled(examples))


class Advacheck(_Classifier):
    """Its second phase's published rate is unconfirmed; this is a usual one for a small encoder."""

    name = "Advacheck's way"
    phases = (
        Phase("heads", batch_rows=16, lr=3e-4, warmup_steps=50, schedule="linear"),
        Phase("all", batch_rows=16, lr=5e-5, warmup_steps=75, schedule="linear"),
    )

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.encoder, width = self.load(dtype=torch.float32), self.width
        self.pooler = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Dropout(0.1))
        self.heads = nn.ModuleDict()
        for name, head in setup.model.heads.items():
            hidden = [nn.Linear(width, 512), nn.GELU(), nn.Linear(512, 256), nn.GELU(), nn.Dropout(0.5)]
            self.heads[name] = nn.Sequential(*hidden, nn.Linear(256, len(head.classes)))
        self.to(self.device)

    def begin(self, index: int) -> None:
        self.encoder.requires_grad_(not self.phases[index].frozen)
        super().begin(index)

    def predict(self, examples: Sequence[Example]) -> Tensor:
        with self.computing():
            return self.heads[examples[0].head](self.pooler(self.pooled(examples)))


class TrainerLora(_Classifier):
    """LoRA on every linear layer, at the usual rank of 16 and with the dropout of ours."""

    name = "Trainer and peft"
    phases = (Phase("lora", epochs=3, batch_rows=32, lr=5e-4, warmup_steps=50, schedule="linear"),)
    groups_by_length = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        sizes = {"r": 16, "lora_alpha": 32, "lora_dropout": setup.config.encoder.lora.dropout}
        adapter = peft.LoraConfig(task_type="SEQ_CLS", target_modules="all-linear", **sizes)
        self.encoder = peft.get_peft_model(self.load(transformers.AutoModelForSequenceClassification), adapter)
        for parameter in self.encoder.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()  # peft leaves the head in the encoder's format

    def begin(self, index: int) -> None:
        self.phase = self.phases[index]

    def predict(self, examples: Sequence[Example]) -> Tensor:
        with self.computing():
            return self.encoder(**self.inputs(examples)).logits

    def fit(self, examples: Sequence[Example]) -> int:
        self._train([(example.window.ids, example.target.label) for example in examples], 1)
        return sum(map(len, examples))

    def start_and_stop(self) -> int:
        self._train([(self.windower.opening + self.windower.closing, 0)], 1)
        return 0

    def learn(self, after_step: Callable[[int, float], None]) -> None:
        class Report(transformers.TrainerCallback):
            def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
                after_step(0, state.epoch)

        self.begin(0)
        rows = [(example.window.ids, example.target.label) for example in self.examples("train")]
        self._train(rows, self.phase.epochs, [Report()])

    def _train(self, rows: Sequence[tuple[Sequence[int], int]], epochs: int, callbacks: Sequence[Any] = ()) -> None:
        def collate(batch: list[dict[str, Any]]) -> dict[str, Tensor]:
            columns = {key: [torch.as_tensor(row[key]).long() for row in batch] for key in batch[0]}
            padded = {
                key: nn.utils.rnn.pad_sequence(columns[key], batch_first=True)
                for key in ("input_ids", "attention_mask")
            }
            return padded | {"labels": torch.stack(columns["labels"])}

        dataset = [{"input_ids": ids, "attention_mask": [1] * len(ids), "labels": label} for ids, label in rows]
        with tempfile.TemporaryDirectory() as folder:
            arguments = transformers.TrainingArguments(
                folder,
                num_train_epochs=epochs,
                per_device_train_batch_size=self.setting.rows,
                gradient_accumulation_steps=max(1, self.phase.batch_rows // self.setting.rows),
                train_sampling_strategy="group_by_length",
                learning_rate=self.phase.lr,
                warmup_steps=self.phase.warmup_steps,
                weight_decay=self.phase.weight_decay,
                seed=self.setup.config.seed,
                dataloader_pin_memory=self.device.type == "cuda",
                save_strategy="no",
                logging_strategy="no",
                disable_tqdm=True,
            )
            trainer = transformers.Trainer(self.encoder, arguments, collate, dataset, callbacks=list(callbacks))
            trainer.remove_callback(transformers.PrinterCallback)
            # `bf16=True` does the same, but changes accelerate's state for the whole process.
            trainer.compute_loss_context_manager = self.computing
            trainer.train()
