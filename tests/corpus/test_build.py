import json
import random
from collections import Counter, defaultdict

import pytest
from sklearn.metrics import roc_auc_score

from detectors.cli.main import main
from detectors.corpus.documents import Document
from detectors.corpus.lengths import excess_mixed
from detectors.corpus.sampling import stratified_order

EVERY_ROUTE = {"create", "delete", "expand", "update", "fill_gaps", "continue"}


def test_intervals_mark_exactly_the_machine_words_through_markdown_and_odd_spacing(build, authors):
    def decorate(text):
        return "# " + text.replace("river", "**river**").replace(" robust", " *robust*").replace(". ", ".  \r\n- ", 2)

    sources = {f"t{seed}": decorate(authors.human(30 + 5 * seed, seed)) for seed in range(30)}
    build.write({"text": text, "lang": "en", "topic_id": topic} for topic, text in sources.items())
    obey = build.endpoint.obey
    build.endpoint.script = lambda p: obey(p) if "<SENTENCE" in p else "Sure! Here is the text:\n\n" + decorate(obey(p))
    assert build.run() == 0
    rows = build.rows()
    assert {row["prompt_type"] for row in rows} == {None, *EVERY_ROUTE}
    for row in rows:
        authors.check_intervals(row["text"], row["ai_char_intervals"])
        inside = {place for start, end in row["ai_char_intervals"] for place in range(start, end)}
        source = iter(sources[row["topic_id"]])
        assert all(character in source for place, character in enumerate(row["text"]) if place not in inside)
        assert row["label"] == {0: "human", len(row["text"]): "ai"}.get(len(inside), "mixed")


def test_topics_keep_to_one_split_and_data_check_passes(build):
    assert build.run() == 0
    splits = defaultdict(set)
    for row in build.rows() + build.rows("classify"):
        splits[row["topic_id"]].add(row["split"])
    assert Counter(map(len, splits.values())) == {1: 16}
    assert Counter(row["label"] for row in build.rows("classify")) == {"human": 16, "ai": 16}
    assert main(["data", "check", str(build.output / "detect")]) == 0


@pytest.mark.parametrize("share", [0.5, 2])
def test_length_tells_nothing_even_if_the_generator_ignores_the_target(build, authors, share):
    build.write({"text": authors.human(30 + 4 * seed, seed), "lang": "en"} for seed in range(50))
    build.endpoint.script = lambda prompt: build.endpoint.obey(prompt, share)
    assert build.run("routes.fill_gaps=0", "routes.continue=0") == 0
    rows = build.rows("classify")
    auroc = roc_auc_score([row["label"] == "ai" for row in rows], [len(row["text"]) for row in rows])
    assert len(rows) > 90
    assert abs(auroc - 0.5) < 0.1
    figures = json.loads((build.output / "build.json").read_text())
    assert figures["length_auroc"]["classify"]["characters"] == pytest.approx(max(auroc, 1 - auroc), abs=1e-3)


def test_sampling_is_even_over_domains_and_lengths():
    sizes = {("news", 10): 200, ("news", 60): 30, ("story", 10): 30, ("story", 60): 3}
    rows = [
        Document("w " * words, "en", str(n), domain) for (domain, words), size in sizes.items() for n in range(size)
    ]
    drawn = stratified_order(rows, [50], seed=0)[:33]
    assert Counter((row.data_type, len(row.text) // 2) for row in drawn) == dict(
        zip(sizes, [10, 10, 10, 3], strict=True)
    )


def test_human_texts_go_through_the_filters_and_each_loss_is_counted(build, authors):
    good = [authors.human(120, seed) for seed in range(5)]
    bad = {
        "too few words": "Much too short.",
        "unfinished": good[0][:200] + " and then",
        "repetition": "The same thing again and again. " * 5,
        "refusal": "I'm sorry, but I cannot help with that request.",
        "Markdown table or code": "Run this to see it work:\n```\nls\n```\nIt lists the files.",
        "other language": "Это предложение написано по-русски, хотя помечено как английское.",
        "duplicate": good[1] + " Indeed.",
    }
    rows = [{"text": text, "lang": "en", "label": "human"} for text in [*good, *bad.values()]]
    build.write([*rows, {"text": authors.machine(50, 0), "lang": "en", "label": "ai"}])
    assert build.run("filters.language=true") == 0
    removed = json.loads((build.output / "build.json").read_text())["removed"]
    assert {reason: counts["human"] for reason, counts in removed.items() if "human" in counts} == dict.fromkeys(
        [*bad, "not labelled human"], 1
    )


def test_russian_texts_get_russian_prompts_with_their_length(build):
    words = "мы вчера долго гуляли по старому городу и потом пили чай у реки".split()
    texts = [" ".join(["Вот", *random.Random(seed).choices(words, k=20 + seed)]) + "." for seed in range(4)]
    build.write({"text": text} for text in texts)
    assert build.run("routes={create:1,delete:0,expand:0,update:0,fill_gaps:0,continue:0}") == 0
    for text in texts:
        assert any(text in prompt and f"около {len(text.split())} слов" in prompt for prompt in build.endpoint.prompts)
    assert {row["lang"] for row in build.rows()} == {"ru"}


def test_users_add_prompts_in_their_own_config(build, tmp_path):
    (tmp_path / "conf/corpus").mkdir(parents=True)
    (tmp_path / "conf/corpus/mine.yaml").write_text(
        "# @package _global_\nprompts: {en: {continue: {onward: null, next: null, mine: 'MINE {words} words {text}'}}}"
    )
    assert build.run("corpus=mine", "--config-dir", str(tmp_path / "conf")) == 0
    assert {row["prompt"][:4] for row in build.rows() if row["prompt_type"] == "continue"} == {"MINE"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("txts=5", "Did you mean 'texts'"),
        ("routes.creat=1", "routes=creat"),
        ("gap_share=3", "gap_share=3"),
        ("prompts.en.create.mine='Write on {titel}'", "{titel}"),
        ("generators.main.routes=[create]", "route 'delete'"),
        ("filters.refusals.mine='(['", "'mine'"),
        ("data.columns.topic_id=lang", "1 topics"),
    ],
)
def test_bad_settings_are_named_before_anything_is_asked(build, capsys, override, message):
    assert build.run(override) == 2
    assert message in capsys.readouterr().err
    assert not build.endpoint.prompts
    assert not build.output.exists()


def test_a_finished_corpus_is_never_overwritten(build, capsys):
    assert build.run() == 0
    before = build.rows()
    assert build.run("seed=1") == 2
    assert "never overwritten" in capsys.readouterr().err
    assert build.rows() == before


def test_mixed_rows_are_thinned_where_their_length_would_give_them_away():
    humans = [Document("w " * words, "en", "t") for words in range(20, 220)]
    mixed = [
        Document(row.text, "en", str(n), spans=((0, 1),))
        for row in humans
        for n in range(1 if len(row.text) < 240 else 3)
    ]
    surplus = excess_mixed(humans + mixed, seed=0)
    kept = [row for row in humans + mixed if row not in surplus]
    assert roc_auc_score([bool(row.spans) for row in kept], [len(row.text) for row in kept]) < 0.531
    assert surplus < set(mixed)
    # The 600 texts fall into quintiles of 120. The first, of 20 to 79 words, has one mixed text to a human one, which
    # is the lowest ratio, and loses none. The second, of 80 to 129 words, has 70 to 50, and loses at most 20, at
    # random. Only those can be under 120 words, where the excess begins.
    assert min(len(row.text.split()) for row in surplus) >= 80
    assert sum(len(row.text.split()) < 120 for row in surplus) <= 20
    assert not excess_mixed(humans + mixed[:100] + mixed[100::3], seed=0)
