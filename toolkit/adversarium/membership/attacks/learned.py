"""Attacks that train an attack model: a classifier that tells members' answers from others'."""

from typing import Any, Literal

import numpy as np

from adversarium import register
from adversarium.membership.references import Matched
from adversarium.membership.scoring import Known
from adversarium.membership.signals import log_odds, rivals

_MOST_EXAMPLES = 50_000
_MOST_CLASS_FEATURES = 100


@register.membership("learned")
def learned(
    logits: np.ndarray,
    y: np.ndarray,
    *,
    known: Known,
    rng: np.random.Generator,
    model: Literal["boosting", "forest", "logistic", "mlp"] = "boosting",
) -> np.ndarray:
    """An attack model that is trained on records of known membership (Salem et al. 2019).

    Salem et al., "ML-Leaks: Model and Data Independent Membership Inference Attacks and Defenses
    on Machine Learning Models", NDSS 2019. https://arxiv.org/abs/1806.01246

    Args:
        model: The kind of attack model: gradient boosting, a random forest, logistic regression or
            a multilayer perceptron, each from scikit-learn.

    Differences from the paper: the attack model is trained on the audited model's answers to the
    other half of the records, and not on a shadow model's. Instead of the three highest
    probabilities, it sees the true class, its log-odds, and its margins to the next three classes.
    """
    rows = _balanced_rows(known.member, rng)
    classifier = attack_model(model, int(rng.integers(2**31)))
    classifier.fit(attack_features(known.logits[rows], known.y[rows]), known.member[rows])
    return np.asarray(classifier.predict_proba(attack_features(logits, y))[:, 1])


@register.membership("shadow")
def shadow(
    logits: np.ndarray, y: np.ndarray, *, references: Matched, rng: np.random.Generator
) -> np.ndarray:
    """An attack model that is trained on reference (shadow) models (Shokri et al. 2017).

    Shokri et al., "Membership Inference Attacks Against Machine Learning Models", IEEE S&P 2017.
    https://arxiv.org/abs/1610.05820

    Each answer of a shadow model is a training example, labelled "in" if that model was trained on
    the record and "out" if it was not.

    Differences from the paper: it trains a neural network for each class on the vector of
    probabilities. Here one gradient-boosting model serves all classes, with the features of
    `learned`, and the shadow models were trained on halves of the audited records.
    """
    shadows = references.whole
    examples = _balanced_rows(shadows.inside.ravel(), rng)
    models, records = np.unravel_index(examples, shadows.inside.shape)
    odds, margins = shadows.log_odds[models, records], shadows.rivals[models, records]
    features = _feature_table(odds, margins, shadows.classes[records], shadows.n_classes)
    classifier = attack_model("boosting", int(rng.integers(2**31)))
    classifier.fit(features, shadows.inside[models, records])
    return np.asarray(classifier.predict_proba(attack_features(logits, y))[:, 1])


def attack_model(kind: str, seed: int) -> Any:
    """An unfitted estimator. It is strongly regularised, because each record's signal is faint."""
    from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing

    if kind == "boosting":
        return ensemble.HistGradientBoostingClassifier(
            max_iter=60, max_depth=3, early_stopping=False, random_state=seed
        )
    if kind == "forest":
        return ensemble.RandomForestClassifier(min_samples_leaf=10, random_state=seed)
    if kind == "logistic":
        classifier = linear_model.LogisticRegression(max_iter=1000)
    else:
        classifier = neural_network.MLPClassifier(
            (32,), alpha=0.01, learning_rate_init=0.01, tol=1e-3, max_iter=1000, random_state=seed
        )
    return pipeline.make_pipeline(preprocessing.StandardScaler(), classifier)


def attack_features(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What an attack model sees of each record."""
    return _feature_table(log_odds(logits, y), rivals(logits, y), y, logits.shape[1])


def _feature_table(
    odds: np.ndarray, margins: np.ndarray, y: np.ndarray, n_classes: int
) -> np.ndarray:
    classes = y[:, None] == np.arange(n_classes) if n_classes <= _MOST_CLASS_FEATURES else y
    columns = [np.arcsinh(odds), np.arcsinh(margins.astype(np.float32)), classes]
    return np.column_stack(columns).astype(np.float32)


def _balanced_rows(member: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows with as many members as non-members; the smaller side is repeated."""
    sides = np.flatnonzero(member), np.flatnonzero(~member)
    size = min(max(map(len, sides)), 4 * min(map(len, sides)), _MOST_EXAMPLES // 2)
    return np.concatenate([np.resize(rng.permutation(side), size) for side in sides])
