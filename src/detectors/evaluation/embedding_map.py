"""Where texts lie in the encoder's space, and which columns they cluster by."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detectors.evaluation.labelled import LabelledRows

USUAL_COLOURS = ("label", "data_type", "source", "lang", "model", "words")
MIN_TEXTS = 10
MAX_COLOURS = 10


@dataclass(frozen=True)
class Colouring:
    column: str
    values: list[str]
    """For each point, with the rarest values pooled. The scores below use the values unpooled."""
    silhouette: float
    """From -1 to 1, on the full vectors by cosine distance. Near 0, the groups overlap."""
    neighbour_agreement: float
    """The share of texts whose nearest neighbour from another topic has the same value."""
    chance_agreement: float


@dataclass(frozen=True)
class EmbeddingMap:
    points: list[list[float]]
    colourings: list[Colouring]


def embedding_map(vectors: np.ndarray, rows: LabelledRows, columns: Sequence[str], seed: int) -> EmbeddingMap:
    """t-SNE of `vectors` [rows, D]. Scores never use the picture, which exaggerates clusters."""
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score
    from sklearn.metrics.pairwise import cosine_distances

    # Encoders add one large common vector to every text, which would make all angles small.
    distances = cosine_distances(vectors.astype(float) - vectors.mean(axis=0))
    projection = TSNE(metric="precomputed", init="random", perplexity=min(30, len(vectors) / 4), random_state=seed)
    points = projection.fit_transform(distances.copy())
    neighbours = (distances + 4 * (rows.topics[:, None] == rows.topics) + 4 * np.eye(len(vectors))).argmin(axis=1)
    colourings = []
    for column in columns:
        values = rows.column(column)
        counts = np.array(list(Counter(values).values()))
        if 1 < len(counts) < len(values):
            silhouette = float(silhouette_score(distances, values, metric="precomputed"))
            agreement = float(np.mean(values[neighbours] == values))
            chance = float(counts @ (counts - 1) / (len(values) * (len(values) - 1)))
            colourings.append(Colouring(column, list(rows.column(column, MAX_COLOURS)), silhouette, agreement, chance))
    return EmbeddingMap(points.round(2).tolist(), colourings)
