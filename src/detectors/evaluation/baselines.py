"""Simple answers that a detector has to beat to be worth its cost."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from tqdm import tqdm

from detectors.data.dataset import load_dataset
from detectors.data.leaks import find_leaks
from detectors.errors import InputError
from detectors.evaluation.config import EvaluateConfig
from detectors.evaluation.labelled import LabelledRows, labelled_machine
from detectors.evaluation.systems import Answers
from detectors.predictions import Prediction
from detectors.records import Record

TFIDF_CHARACTERS = 20_000
"""How much of each text TF-IDF reads."""
_TEXTS_AT_ONCE = 1000


def trained_baselines(config: EvaluateConfig, records: Sequence[Record], notes: list[str]) -> list[Answers]:
    """The baselines that learn from the data's `train` split. `notes` is told what they learnt from."""
    try:
        train = load_dataset(config.data, config.languages, ["train"]).splits["train"]
    except InputError as error:
        notes.append(f"No baseline was trained: {str(error).splitlines()[0]}")
        return []
    # A lone file is read whole as whichever split is asked for.
    leaks = find_leaks({"train": train, "test": records}, near=False, topics=config.data.leaks == "topic")
    leaked = {leak.record.id for leak in leaks}
    usable = [record for record in train if record.id not in leaked]
    labelled = LabelledRows.of(usable, map(labelled_machine, usable))
    sample = training_sample(labelled, config.baselines.characters, config.seed)
    if len(set(sample.machine)) < 2:
        notes.append("No baseline was trained: that needs human and machine texts in train, other than these.")
        return []
    share = "" if len(sample.records) == len(train) else f"{len(sample.records):,} of "
    notes.append(f"Baselines learnt from {share}the {len(train):,} texts in train.")
    answers = [length_alone(sample, records)]
    if bool(config.model) if config.baselines.tfidf is None else config.baselines.tfidf:
        return [*answers, tfidf(sample, records)]
    notes.append("TF-IDF was not run. baselines.tfidf=true adds it.")
    return answers


def constant(records: Sequence[Record]) -> Answers:
    """The answer that all of every text is machine-written."""
    predictions = [
        Prediction(record.id, 1.0, "ai", [(0, len(record.text))], {}, [(0, len(record.text), 1.0)])
        for record in records
    ]
    return Answers("“all of it is AI”", predictions, baseline=True)


def training_sample(train: LabelledRows, characters: int, seed: int) -> LabelledRows:
    order = train.shuffled(seed)
    sizes = np.cumsum([min(len(train.records[row].text), TFIDF_CHARACTERS) for row in order])
    return train.subset(order[: np.searchsorted(sizes, characters, side="right")])


def length_alone(train: LabelledRows, records: Sequence[Record]) -> Answers:
    """Logistic regression on a spline of log length, so that a favoured middle length is found too."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer

    def lengths(rows: Sequence[Record]) -> np.ndarray:
        return np.log([[len(record.text)] for record in rows])

    model = make_pipeline(SplineTransformer(n_knots=8), LogisticRegression(max_iter=1000))
    scores = model.fit(lengths(train.records), train.machine).predict_proba(lengths(records))[:, 1]
    return scored("length alone", records, scores)


def tfidf(train: LabelledRows, records: Sequence[Record]) -> Answers:
    """Logistic regression on character 2- to 4-grams, with case kept."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    def texts(rows: Iterable[Record]) -> Iterator[str]:
        return (record.text[:TFIDF_CHARACTERS] for record in rows)

    rare = 3 if len(train.records) >= 100 else 1
    grams = TfidfVectorizer(
        analyzer="char", ngram_range=(2, 4), lowercase=False, sublinear_tf=True, min_df=rare, dtype=np.float32
    )
    features = grams.fit_transform(texts(tqdm(train.records, desc="fitting TF-IDF", unit="text", delay=2)))
    model = LogisticRegression(C=10, max_iter=1000).fit(features, train.machine)
    starts = tqdm(range(0, len(records), _TEXTS_AT_ONCE), desc="scoring TF-IDF", unit="batch", delay=2)
    batches = (grams.transform(texts(records[start : start + _TEXTS_AT_ONCE])) for start in starts)
    return scored("TF-IDF", records, np.concatenate([model.predict_proba(batch)[:, 1] for batch in batches]))


def scored(name: str, records: Sequence[Record], scores: Iterable[float]) -> Answers:
    """A baseline that ranks texts and has no threshold of its own."""
    predictions = [
        Prediction(record.id, float(score), "uncertain") for record, score in zip(records, scores, strict=True)
    ]
    return Answers(name, predictions, decides=False, baseline=True)
