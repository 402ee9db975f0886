from itertools import pairwise

import numpy as np
import pytest
import torch

from detectors.heads.spans import tags_of, true_ranges
from detectors.text.splicing import splice
from detectors.training.config import load_config
from detectors.training.feed import Feed
from detectors.training.phase import Phase
from detectors.training.setup import prepare


@pytest.fixture(scope="module", params=["bert", "mistral"])
def setup(settings, request):
    return prepare(
        load_config(settings("+head@heads.authorship=authorship", encoder=request.param)), torch.device("cpu")
    )


def tags(window):
    return tags_of([true_ranges(window)], torch.ones(1, len(window), dtype=torch.bool))[0].numpy()


def words(window, chosen):
    return [
        window.record.text[start:end] for start, end in zip(window.starts[chosen], window.ends[chosen], strict=True)
    ]


def test_each_token_keeps_its_characters_and_its_author(setup):
    windows, rng, mixed = setup.training_windows, np.random.default_rng(0), 0
    for first, second in zip(windows[:60], windows[60:120], strict=True):
        if not (made := splice(first, second, 50, rng)):
            continue
        window, solid = made.window, made.window.starts < made.window.ends
        assert len(window) <= 50
        assert window.ids[[0, -1]].tolist() == first.ids[[0, -1]].tolist()
        pieces = [*words(first, slice(None)), *words(second, slice(None))]
        assert words(window, solid) == [pieces[position] for position in made.positions[solid]]
        assert (tags(window) == np.concatenate([tags(first), tags(second)])[made.positions])[solid].all()
        spans = window.record.spans
        assert all(window.record.text[left[1] : right[0]].strip() for left, right in pairwise(spans))
        mixed += first.spans == [] and 0 < tags(window).mean() < 0.9
    assert mixed >= 5


def steps(setup, epoch, size=1):
    model, phase = setup.detector.model, Phase(epochs=10, batch_rows=24, splice=0.5)
    common = setup.training_windows, setup.dataset.weights, model.heads, model.encoder.source.windower, None, 512
    feeds = [Feed(phase, (0, 0), *common, rank, size) for rank in range(size)]
    return [batch for feed in feeds for batch in feed.step(3, feed.plan(0)[0], epoch).batches]


def test_a_splice_is_made_of_its_texts_states_and_trains_the_interval_head_alone(setup):
    model, spliced = setup.detector.model.eval(), 0
    for batch in steps(setup, epoch=0):
        if batch.layout is None:
            continue
        states = model.encoder(batch.windows).rearranged(batch.layout)
        for row, label in enumerate(batch.targets["authorship"]):
            own = model.encoder([batch.windows[row]]).tokens[0]
            shown = states.tokens[row][states.mask[row]]
            assert batch.targets["intervals"][row] is not None
            if (batch.layout[row] >= len(batch.layout) * max(map(len, batch.windows))).any():
                assert label is None
                own = torch.cat(
                    [own, *(model.encoder([partner]).tokens[0] for partner in batch.windows[len(batch.layout) :])]
                )
                spliced += 1
            assert (shown[:, None] - own).abs().amax(2).amin(1).max() < 1e-4
    assert spliced >= 4


def test_splices_do_not_depend_on_the_processes_and_stop_before_the_end(setup):
    def drawn(epoch, size):
        return sorted(
            target.ends.tolist()
            for batch in steps(setup, epoch, size)
            for target in batch.targets["intervals"]
            if target
        )

    assert drawn(0, 1) == drawn(0, 3) != drawn(9, 1)
    assert all(batch.layout is None for batch in steps(setup, epoch=9))
