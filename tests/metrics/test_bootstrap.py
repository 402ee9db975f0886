import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from detectors.metrics.bootstrap import Bootstrap, Estimate, Statistic

GAP, THRESHOLD = 2.0, norm.ppf(0.99)
TRUTH = {
    "auroc": norm.cdf(GAP / np.sqrt(2)),
    "tpr_at_1_fpr": norm.cdf(GAP - THRESHOLD),
    "caught": norm.cdf(GAP - THRESHOLD),
    "accused": 0.01,
    "difference": norm.cdf(GAP / 2) - norm.cdf(GAP / np.sqrt(2)),
}


def statistic(machine, scores, rows=None, matched_humans=None):
    flagged = scores > THRESHOLD
    shares = {"caught": (flagged & machine, machine), "accused": (flagged & ~machine, ~machine)}
    return Statistic(np.arange(len(scores)) if rows is None else rows, machine, scores, shares, matched_humans)


def coverage(topic_count, experiments, resamples, by_topic=True):
    """Scores are N(0, 1) for people and N(GAP, 1) for machines, and a topic's four texts share half the variance."""
    random = np.random.default_rng(topic_count)
    topics = np.arange(topic_count).repeat(4)
    machine, covered = topics % 2 == 1, []
    for seed in range(experiments):
        noise = random.normal(size=topic_count)[topics] + random.normal(size=len(topics))
        scores = GAP * machine + noise / np.sqrt(2)
        statistics = {0: statistic(machine, scores), 1: statistic(machine, scores + random.normal(size=len(topics)))}
        bootstrap = Bootstrap(statistics, topics if by_topic else np.arange(len(topics)), resamples, seed)
        found = bootstrap.estimates(0) | {"difference": bootstrap.differences(1, 0)["auroc"]}
        covered.append(
            [
                np.nan if found[name].low is None else found[name].low <= truth <= found[name].high
                for name, truth in TRUTH.items()
            ]
        )
    return dict(zip(TRUTH, np.mean(covered, axis=0).tolist(), strict=True))


def test_intervals_cover_the_truth_only_when_topics_are_resampled():
    by_topic, by_row = coverage(100, 200, 200), coverage(100, 200, 200, by_topic=False)
    assert all(0.9 <= by_topic[name] <= 0.99 for name in ("auroc", "caught", "difference")), by_topic
    assert by_row["auroc"] < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("topics", [100, 200, 500])
def test_every_interval_covers_about_95_percent(topics):
    shares = coverage(topics, 1000, 1000)
    if topics == 100:
        # 200 human texts are under the 299 that a threshold for 1% needs, so that interval is withheld.
        assert np.isnan(shares.pop("tpr_at_1_fpr"))
        # They hold 2 false positives on average. Resampling k of them gives about Poisson(k), whose 2.5% point
        # passes 2 only from k = 8, so this interval misses in under 1% of experiments and has no upper bound here.
        assert shares.pop("accused") >= 0.92
    # Over 1,000 experiments a true 95% has a standard error of 0.007, and 0.92 is four of them lower.
    assert all(0.92 <= share <= 0.99 for share in shares.values()), shares


def test_no_false_positive_in_a_sample_does_not_mean_none_at_all():
    machine = np.arange(100) % 2 == 1
    estimates = Bootstrap({0: statistic(machine, 5.0 * machine)}, np.arange(100), 200, 0).estimates(0)
    assert estimates["accused"].high == pytest.approx(binomtest(0, 50).proportion_ci(method="wilson").high)
    assert estimates["auroc"].low < estimates["auroc"].value == estimates["auroc"].high == 1
    assert estimates["tpr_at_1_fpr"] == Estimate(1.0)


def test_few_topics_give_a_value_without_an_interval():
    machine = np.arange(400) % 2 == 1
    scores = np.random.default_rng(0).normal(machine)
    estimates = Bootstrap({0: statistic(machine, scores)}, np.arange(400) // 100, 200, 0).estimates(0)
    assert estimates["auroc"] == Estimate(pytest.approx(roc_auc_score(machine, scores)))


def test_rivals_count_in_rankings_and_not_in_shares():
    machine = np.arange(60) >= 30
    scores = np.random.default_rng(0).normal(machine, 2)
    sliced = statistic(machine, scores, rows=np.arange(30, 45), matched_humans=np.arange(15, 30))
    estimates = Bootstrap({0: sliced}, np.arange(60), 200, 0).estimates(0)
    assert estimates["auroc"].value == pytest.approx(roc_auc_score(machine[15:45], scores[15:45]))
    assert estimates["accused"] == Estimate()


def test_a_detector_differs_from_itself_by_exactly_nothing():
    machine = np.arange(100) % 2 == 1
    same = statistic(machine, np.random.default_rng(0).normal(machine))
    assert Bootstrap({0: same, 1: same}, np.arange(100), 200, 0).differences(1, 0)["auroc"] == Estimate(0, 0, 0)


@pytest.mark.parametrize("lost", [0, 4, 12])
def test_a_few_texts_changing_sides_are_a_difference_only_if_the_sign_test_agrees(lost):
    machine, scores = np.ones(30, dtype=bool), np.full(30, 5.0)
    statistics = {0: statistic(machine, scores), 1: statistic(machine, scores * (np.arange(30) >= lost))}
    gap = Bootstrap(statistics, np.arange(30), 1000, 0).differences(1, 0)["caught"]
    assert gap.low < gap.value == pytest.approx(-lost / 30)
    assert (gap.high < 0) == (2 * 0.5**lost < 0.05)


@pytest.mark.parametrize("accused", [0, 1])
def test_copies_do_not_narrow_a_rate(accused):
    topics = np.arange(30).repeat(10)
    estimates = Bootstrap({0: statistic(topics < 0, 5.0 * (topics < accused))}, topics, 1000, 0).estimates(0)
    alone = binomtest(accused, 30).proportion_ci(method="wilson").high
    assert estimates["accused"].high == pytest.approx(alone, rel=0.1)
