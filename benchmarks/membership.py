"""How well an export tells its training texts from others like them, as the AUROC of each attack.

python benchmarks/membership.py EXPORT BASE_ENCODER TRAINED_ON.jsonl OTHERS.jsonl
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from detectors import Detector
from detectors.encoder.config import EncoderConfig
from detectors.encoder.source import Source
from detectors.exports.merging import merged
from detectors.inference.wording import _features
from detectors.records import Record


def attacks(detector, base, rows):
    """A score for each row, which is to be higher for those that were trained on."""
    encoder = detector.model.encoder
    texts = encoder.source.windower.tokenize([Record("", row["text"]) for row in rows])
    signs = np.array([-1 if row["label"] == "human" else 1 for row in rows])
    before = Source.resolve(EncoderConfig(base, layer=1)).load(torch.device("cpu"), torch.float32)
    change = (merged(encoder).get_input_embeddings().weight - before.get_input_embeddings().weight).norm(dim=1).numpy()
    yield "share of its tokens whose embedding changed", [(change[np.unique(text.ids)] > 0).mean() for text in texts]
    if wording := detector.wording:
        features = [_features(text.ids) for text in texts]
        yield "share of its n-grams in the table", [(wording.rarity[own] > 0).mean() for own in features]
        yield "the table's odds for its true label", signs * wording._logits(features)
    scores = np.array([prediction.score for prediction in detector.predict([row["text"] for row in rows])])
    yield "the detector's score for its true label", signs * (scores - 0.5)


if __name__ == "__main__":
    export, base, *files = sys.argv[1:]
    inside, outside = ([json.loads(line) for line in Path(file).read_bytes().splitlines()] for file in files)
    for name, scores in attacks(Detector.load(export, "cpu"), base, inside + outside):
        print(f"{roc_auc_score([1] * len(inside) + [0] * len(outside), scores):.3f}  {name}", flush=True)
