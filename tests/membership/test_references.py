import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import adversarium as adv
from adversarium.membership import audit, load_references, train_references
from adversarium.membership.references import fingerprints

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
INSIDE, OUTSIDE = (adv.Records(X[rows], Y[rows]) for rows in (ORDER[:300], ORDER[300:600]))
ALL = ["lira", "lira(offline=True)", "rmia", "rmia(offline=True)", "shadow"]


def forest(x, y, seed):
    return RandomForestClassifier(10, random_state=seed).fit(x, y)


def scores(leak, attack):
    return leak.records.score[leak.records.attack == attack].to_numpy()


def test_rmia_with_8_references_reaches_the_published_level(cnn, references):
    sets = adv.zoo.members("fashion-cnn"), adv.zoo.non_members("fashion-cnn")
    leak = audit(cnn, *sets, ["loss", "rmia"], references=references.first(8))
    loss, rmia = (leak.roc(attack).query("fpr <= 0.001").tpr.max() for attack in leak.attacks)
    assert leak.select("rmia").auc.item() >= 0.65
    assert rmia >= 0.03 > 0.005 > loss
    assert (leak.n_references, leak.diagnostics) == (8, [])


def test_matched_answers_follow_the_records_whether_classes_are_named_or_numbered():
    names, models = np.array(list("abcdefghij")), []

    def train(x, y, seed):
        models.append((LogisticRegression(C=0.001).fit(x / 16, y), {row.tobytes() for row in x}))
        return adv.Classifier(models[-1][0], preprocessing=(0, 16))

    named = [adv.Records(each.x, names[each.y]) for each in (INSIDE, OUTSIDE)]
    references = train_references(train, *named, n=2)
    numbered = [
        adv.Records(each.x, each.y, class_names=names)[40::-1] for each in (OUTSIDE, INSIDE)
    ]
    matched = references.matched(*numbered)
    x, y = np.concatenate([each.x for each in numbered]), np.r_[numbered[0].y, numbered[1].y]
    for (model, seen), odds, inside in zip(models, matched.log_odds, matched.inside, strict=True):
        own = model.predict_proba(x / 16)[np.arange(len(y)), y]
        assert odds == pytest.approx(special.logit(own), abs=1e-4)
        assert inside.tolist() == [row.tobytes() in seen for row in x]
    with pytest.raises(adv.InputError, match="stale"):
        references.matched(INSIDE, OUTSIDE)


def test_lira_and_rmia_equal_their_formulas(cnn, members, others, references):
    specs = [
        "lira",
        "lira(offline=True)",
        "lira(variance='record')",
        "rmia(temperature=1)",
        "rmia(offline=True, temperature=1, a=0.3)",
    ]
    leak = audit(cnn, members, others, specs, references=references)
    rows = np.searchsorted(references.fingerprints, fingerprints(members))
    logits = cnn.logits(members.x)
    observed = logits[np.arange(600), members.y] - special.logsumexp(
        logits, 1, 1 - np.eye(10)[members.y]
    )
    inside, outside = (
        references.log_odds.T[side.T].reshape(-1, 8).astype(float)
        for side in (references.inside, ~references.inside)
    )

    def density(values, per_record):
        spread = (
            values.std(1, ddof=1)[rows] if per_record else np.sqrt(values.var(1, ddof=1).mean())
        )
        return stats.norm(values.mean(1)[rows], spread)

    q, q_in, q_out = (
        special.expit(observed),
        *(special.expit(each[rows]).mean(1) for each in (inside, outside)),
    )
    expected = [
        density(inside, False).logpdf(observed) - density(outside, False).logpdf(observed),
        (observed - density(outside, False).mean()) / density(outside, False).std(),
        density(inside, True).logpdf(observed) - density(outside, True).logpdf(observed),
        np.log(q / ((q_in + q_out) / 2)),
        np.log(q / ((1.3 * q_out + 0.7) / 2)),
    ]
    for spec, values in zip(specs, expected, strict=True):
        np.testing.assert_allclose(scores(leak, spec)[:600], values, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("n", [2, 4])
def test_few_references_still_beat_the_loss(cnn, members, others, references, n):
    table = audit(cnn, members, others, ["loss", *ALL], references=references.first(n)).table
    assert (table.auc[1:] > table.auc[0] + 0.01).all()


def test_scores_ignore_order_subset_layout_and_framework(cnn, members, others, references):
    whole = audit(cnn, members, others, ALL[:4], references=references)
    rows = np.random.default_rng(0).permutation(600)[:50]
    sets = [
        (np.moveaxis(each.x[rows], 1, -1).astype(float), np.eye(10)[each.y[rows]])
        for each in (members, others)
    ]
    part = audit(adv.zoo.load("fashion-cnn", "tensorflow"), *sets, ALL[:4], references=references)
    for attack in whole.attacks:
        np.testing.assert_allclose(
            scores(part, attack), scores(whole, attack)[np.r_[rows, rows + 600]], atol=1e-3
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d, r: {"members": (d.x / 2, d.y)},
            "stale .* 600 of the 600 members",
        ),
        (
            lambda d, r: {"non_members": (d.x, np.r_[d.y[:-1], 9 - d.y[-1]])},
            "lack 1 of the 600 non_members, first record 599",
        ),
        (lambda d, r: {"references": replace(r, n_classes=3)}, "have 3 classes"),
        (lambda d, r: {"references": replace(r, inside=r.inside[:1])}, "too few"),
        (lambda d, r: {"references": None}, "needs reference models"),
        (lambda d, r: {"references": "file"}, "references is a str"),
    ],
)
def test_unfit_references_are_refused(cnn, members, others, references, change, message):
    arguments = {"members": members, "non_members": others, "references": references}
    with pytest.raises(adv.InputError, match=message):
        audit(cnn, attacks=["rmia"], **arguments | change(others, references))


def test_each_record_is_inside_half_of_the_models_whatever_the_order():
    seen = []

    def train(x, y, seed):
        seen.append((set(fingerprints(adv.Records(x, y))), seed))
        assert np.abs(2 * np.bincount(y) - np.bincount(Y[ORDER[:600]])).max() <= 1
        return forest(x, y, seed)

    found = train_references(train, INSIDE, OUTSIDE, n=6)
    assert (found.inside.sum(0) == 3).all()
    assert [keys for keys, _ in seen] == [set(found.fingerprints[row]) for row in found.inside]
    assert len({seed for _, seed in seen}) == 6
    swapped = train_references(forest, OUTSIDE[::-1], INSIDE, n=2)
    assert (swapped.log_odds == found.log_odds[:2]).all()
    leak = audit(forest(INSIDE.x, INSIDE.y, 99), INSIDE, OUTSIDE, references=found)
    assert leak.select("rmia").auc.item() > leak.select("loss").auc.item() + 0.03


def test_duplicates_stay_together_and_tables_keep_columns_and_text_labels():
    table = pd.DataFrame(INSIDE.x).add_prefix("pixel")
    twice = adv.Records(table, INSIDE.y.astype(str))

    def train(x, y, seed):
        assert (len(x), x.duplicated().sum(), x.columns[0], y.dtype.kind) == (
            300,
            150,
            "pixel0",
            "U",
        )
        return forest(x, y, seed)

    assert train_references(train, twice, twice, n=2).inside.shape == (2, 300)


def test_a_keras_training_function(keras):
    def train(x, y, seed):
        model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(10, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
        model.fit(x, y, epochs=20, verbose=0)
        return model

    found = train_references(train, INSIDE, OUTSIDE, n=2)
    assert np.median(found.log_odds[found.inside]) > 2


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("named", [False, True])
def test_finished_references_are_kept_and_resumed(tmp_path, monkeypatch, failure, named):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    calls = []

    def train(x, y, seed):
        calls.append(seed)
        if len(calls) == 4:
            raise failure
        return forest(x, y, seed)

    with pytest.raises((adv.InputError, KeyboardInterrupt), match="3 finished are kept") as caught:
        train_references(train, INSIDE, OUTSIDE, n=6, checkpoint=tmp_path / "r" if named else None)
    text = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])
    path = Path(re.search("checkpoint='(.*)'", text)[1])
    resumed = train_references(train, INSIDE, OUTSIDE, n=6, checkpoint=path)
    assert len(calls) == 7
    assert (resumed.log_odds == train_references(forest, INSIDE, OUTSIDE, n=6).log_odds).all()
    assert (load_references(path).rivals == resumed.rivals).all()
    for stale in ({"seed": 1}, {"members": INSIDE[1:]}):
        with pytest.raises(adv.InputError, match="stale"):
            train_references(
                train, **{"members": INSIDE, "non_members": OUTSIDE, "checkpoint": path} | stale
            )
    assert len(load_references(path)) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 1}, "at least 2"),
        ({"n": 3}, "even number"),
        ({"train": None}, "Give a function"),
        ({"train": lambda x, y, seed: None}, "returned None"),
        ({"train": lambda x, y, seed: forest(x[y > 0], y[y > 0], seed)}, "class is missing"),
        ({"train": lambda x, y, seed: forest(x, y, seed).predict}, "only labels"),
        ({"train": lambda x, y, seed: forest(INSIDE.x, INSIDE.y, 0)}, "audited model itself"),
        ({"members": (INSIDE.x, np.r_[77, INSIDE.y[1:]])}, "Class 77 has only one"),
    ],
)
def test_bad_training(change, message, tmp_path):
    arguments = {"train": forest, "members": INSIDE, "non_members": OUTSIDE, "n": 2}
    with pytest.raises(adv.InputError, match=message):
        train_references(**arguments | change, checkpoint=tmp_path / "r")


def test_a_training_function_that_refits_the_audited_model_is_caught():
    target = LogisticRegression(C=0.001, max_iter=500).fit(INSIDE.x, INSIDE.y)
    found = train_references(lambda x, y, seed: target.fit(x, y), INSIDE, OUTSIDE, n=2)
    with pytest.raises(adv.InputError, match=r"Reference 2 .* audited model"):
        audit(target, INSIDE, OUTSIDE, references=found)


def test_a_damaged_file_is_refused_and_not_overwritten(tmp_path, references):
    path = tmp_path / "r"
    references.save(path)
    whole = path.read_bytes()
    for content, message in [
        (whole[:-9], "damaged"),
        (b"notes", "no references"),
        (whole.replace(b'version\\": 1', b'version\\": 7'), "Upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(adv.InputError, match=message):
            train_references(forest, INSIDE, OUTSIDE, checkpoint=path)
        assert path.read_bytes() == content


def test_an_own_attack_gets_references_in_its_records_order(cnn, members, others, references):
    def gap(logits, y, *, references):
        return (
            logits[np.arange(len(y)), y]
            - special.logsumexp(logits, 1, 1 - np.eye(10)[y])
            - references.log_odds.mean(0, where=~references.inside)
        )

    leak = audit(cnn, members, others, [gap, "lira(offline=True)"], references=references)
    assert leak.table.auc[0] == pytest.approx(
        roc_auc_score(np.arange(1200) < 600, scores(leak, "lira(offline=True)")), abs=1e-4
    )


def test_a_returned_target_is_not_kept_in_the_checkpoint(tmp_path):
    target = forest(INSIDE.x, INSIDE.y, 0)
    with pytest.raises(adv.InputError, match="No reference was finished"):
        train_references(lambda x, y, seed: target, INSIDE, OUTSIDE, checkpoint=tmp_path / "r")
    found = train_references(forest, INSIDE, OUTSIDE, n=2, checkpoint=tmp_path / "r")
    assert audit(target, INSIDE, OUTSIDE, references=found).n_references == 2


def test_a_forests_unanimous_votes_do_not_drown_lira():
    """They are log-odds of infinity, which the floor on probabilities would make 69."""
    x, y = make_classification(600, 10, flip_y=0.05, class_sep=2, random_state=0)
    sets = (x[:300], y[:300]), (x[300:], y[300:])

    def train(x, y, seed):
        return RandomForestClassifier(20, random_state=seed).fit(x, y)

    def smoothed(x, y, seed):
        forest = train(x, y, seed)
        return lambda x: (20 * forest.predict_proba(x) + 0.5) / 21  # half a vote for each class

    aucs = []
    for recipe in (train, smoothed):
        references = adv.membership.train_references(recipe, *sets, 16)
        leak = audit(recipe(*sets[0], 99), *sets, ["lira"], references=references)
        aucs.append(roc_auc_score(np.arange(600) < 300, scores(leak, "lira")))
    assert aucs[0] == pytest.approx(aucs[1], abs=0.02)
