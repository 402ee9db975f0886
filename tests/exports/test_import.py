import json
import math
import random

import numpy as np
import pytest
import safetensors.torch
import tiny
import torch
import transformers
from exports import published_design as design

from detectors import Detector
from detectors.cli.main import main
from detectors.records import Record

TEXTS = [
    "river stone walked yesterday grandmother soup muddy laughed and the delve tapestry crucial moreover landscape.",
    "  дом  река бабушка\r\nвчера leverage robust 🙂 and the of river stone soup and the of the muddy river.\n",
    "delve tapestry",
]
SMALL = {"model_dim": 32, "num_queries": 7, "enc_layers": 2, "dec_layers": 2, "temperature": 500}


def random_weights(shapes):
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=generator)
        if "query_embed" in name or "label_enc" in name:
            weights[name] = noise
        elif len(shape) == 2:
            weights[name] = noise / math.sqrt(shape[1])
        else:
            weights[name] = 0.2 * noise + name.endswith("weight")
    return weights


def head_shapes(classes):
    sizes = {"dense": 32, "out_proj": classes}
    return {
        f"classification_head.{name}.{kind}": shape
        for name, size in sizes.items()
        for kind, shape in (("weight", (size, 32)), ("bias", (size,)))
    }


class Checkpoint:
    """A folder in GigaCheck's layout, in two shards, over a tiny bf16 Mistral."""

    def __init__(self, folder, heads, edit=None, suffix="safetensors", **settings):
        self.folder, self.heads, self.tokenizer = folder, heads, tiny.make_tokenizer(causal=True)
        torch.manual_seed(0)
        sizes = tiny.SIZES | {"vocab_size": len(self.tokenizer), "num_key_value_heads": 1, "head_dim": 16}
        self.backbone = transformers.MistralModel(transformers.MistralConfig(**sizes, initializer_range=0.2)).eval()
        tensors = {f"model.{name}": weight.bfloat16() for name, weight in self.backbone.state_dict().items()}
        self.backbone.load_state_dict({name.removeprefix("model."): weight for name, weight in tensors.items()})
        tensors = (edit or dict)(tensors | heads)
        self.count = len(tensors)
        self.tokenizer.save_pretrained(folder)
        for shard in (0, 1):
            part = dict(list(tensors.items())[shard::2])
            if suffix == "bin":
                torch.save(part, folder / f"pytorch_model-0000{shard + 1}-of-00002.bin")
            else:
                safetensors.torch.save_file(part, folder / f"model-0000{shard + 1}-of-00002.safetensors")
        (folder / "remote.py").write_text("raise SystemExit('code from a checkpoint was run')")
        remote = {"auto_map": {"AutoConfig": "remote.Config", "AutoModel": "remote.Model"}, "max_length": 128}
        labels = {"id2label": {"0": "ai", "1": "human", "2": "mixed"}, "dtype": "bfloat16"}
        (folder / "config.json").write_text(json.dumps(self.backbone.config.to_dict() | remote | labels | settings))

    @torch.no_grad()
    def states(self, text):
        ids = [1, *self.tokenizer(text, add_special_tokens=False)["input_ids"], 2]
        return self.backbone(torch.tensor([ids])).last_hidden_state[0]

    def run_import(self):
        return main(["import", str(self.folder), "--output", str(self.folder.with_name("out"))])

    def imported(self):
        assert self.run_import() == 0
        return Detector.load(self.folder.with_name("out"))


def assert_same_intervals(checkpoint, detector, published):
    for text, prediction in zip(TEXTS, detector.predict(TEXTS), strict=True):
        ends, scores = published.detect(checkpoint.states(text))
        (window,) = (windower := detector.model.encoder.source.windower).cut(windower.tokenize([Record("", text)])[0])
        with torch.no_grad():
            own_ends, own_scores, _ = detector.model.heads["intervals"](detector.model.encoder([window]))
        assert np.abs(own_ends[0].numpy() - ends.numpy()).max() < 1e-4
        assert np.abs(own_scores[0].numpy() - scores.numpy()).max() < 1e-4
        expected = {}
        for score, span in sorted(zip(scores.tolist(), (ends * len(text)).round().int().tolist(), strict=True)):
            expected |= {tuple(span): score} if span[1] > span[0] else {}
        assert {(start, end): score for start, end, score in prediction.candidates} == pytest.approx(expected, abs=1e-4)
        assert prediction.score == pytest.approx(scores.max().item(), abs=1e-4)


def test_the_reference_layout_has_the_published_size():
    shapes = design.detr_shapes(4096, 256, 1024, 45, 3)
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (184, 7_974_237)


def test_a_detector_matches_the_published_forward_pass(tmp_path, capsys, caplog):
    heads = random_weights(design.detr_shapes(32, 256, 1024, 45, 3) | head_shapes(3) | {"criterion.empty_weight": (2,)})
    settings = {"with_detr": True, "trained_classification_head": True, "detr_config": {"nheads": 8}}
    checkpoint = Checkpoint(tmp_path / "in", heads, **settings)
    detector, published = checkpoint.imported(), design.Published(heads)
    assert (
        f"from {checkpoint.count - 1} tensors. Scoring has no use for criterion.empty_weight."
        in capsys.readouterr().out
    )
    assert_same_intervals(checkpoint, detector, published)
    shares = detector.predict(TEXTS[0])[0].heads["authorship"]
    assert list(shares) == ["ai", "human", "mixed"]
    assert list(shares.values()) == pytest.approx(published.classify(checkpoint.states(TEXTS[0])).tolist(), abs=1e-4)
    assert detector.calibration.threshold == pytest.approx(0.8) == detector.calibration.interval_threshold
    assert "not calibrated" in caplog.text
    assert "not calibrated" in (tmp_path / "out" / "README.md").read_text()
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not [path for path in files if str(tmp_path).encode() in path.read_bytes()]


def test_pyramid_anchors_without_denoising_in_pickled_shards(tmp_path, capsys):
    heads = random_weights(design.detr_shapes(32, 32, 48, 7, 2) | head_shapes(3))
    del heads["detr.transformer.label_enc.weight"]

    def pyramid(tensors):
        anchors = tensors.pop(f"{(name := 'detr.transformer.query_embed.query_embed')}.weight")
        return tensors | {f"{name}.center.weight": anchors[:, :1], f"{name}.width.weight": anchors[:, 1:]}

    settings = {"with_detr": True, "trained_classification_head": False, "detr_config": SMALL | {"dn_detr": False}}
    checkpoint = Checkpoint(tmp_path / "in", heads, pyramid, "bin", **settings)
    detector = checkpoint.imported()
    assert list(detector.model.heads) == ["intervals"]
    assert "classification_head.dense.weight" in capsys.readouterr().out
    assert_same_intervals(checkpoint, detector, design.Published(heads, layers=2, temperature=500))


@pytest.mark.parametrize("stored", [True, False])
def test_a_classification_head_counts_as_trained_unless_the_config_denies_it(tmp_path, stored):
    heads = random_weights(design.detr_shapes(32, 32, 48, 7, 2) | (head_shapes(3) if stored else {}))
    detector = Checkpoint(tmp_path / "in", heads, with_detr=True, detr_config=SMALL).imported()
    assert list(detector.model.heads) == ["intervals", "authorship"][: 1 + stored]


def test_a_classifier_keeps_its_class_order_and_its_argmax(tmp_path):
    heads = random_weights(head_shapes(2))
    checkpoint = Checkpoint(tmp_path / "in", heads, with_detr=False)
    rng = random.Random(0)
    texts = [tiny.sentence(rng, machine % 2, 12) for machine in range(20)]
    expected = [design.Published(heads).classify(checkpoint.states(text))[0].item() for text in texts]
    predictions = checkpoint.imported().predict(texts)
    assert [row.score for row in predictions] == pytest.approx(expected, abs=1e-4)
    assert [row.label for row in predictions] == ["ai" if share > 0.5 else "human" for share in expected]
    assert {row.label for row in predictions} == {"ai", "human"}


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        (lambda tensors: tensors | {"detr.extra.weight": torch.ones(1)}, {}, "1 unknown, such as detr.extra.weight"),
        (lambda tensors: tensors | {"pooler.weight": torch.ones(1)}, {}, "such as pooler.weight"),
        (lambda tensors: {k: v for k, v in tensors.items() if k != "model.norm.weight"}, {}, "1 missing"),
        (lambda tensors: {k: v for k, v in tensors.items() if "class_embed" not in k}, {}, "2 missing"),
        (None, {"num_queries": 9}, "wrong shape"),
        (None, {"nheads": 4}, "detr_config.nheads=4"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, capsys, edit, settings, message):
    heads = random_weights(design.detr_shapes(32, 32, 48, 7, 2))
    assert Checkpoint(tmp_path / "in", heads, edit, with_detr=True, detr_config=SMALL | settings).run_import() == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_shard_whose_download_broke_off_is_refused(tmp_path, capsys):
    checkpoint = Checkpoint(tmp_path / "in", random_weights(head_shapes(3)))
    shard = min(checkpoint.folder.glob("*.safetensors"))
    content = shard.read_bytes()
    shard.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert checkpoint.run_import() == 2
    assert f"{shard.name} is damaged" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
