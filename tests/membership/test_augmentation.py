"""Augmented queries for LiRA and RMIA."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from toys import uniform

import adversarium as adv
from adversarium.core.bound_model import bind_to_inputs
from adversarium.membership.augmentation import Augmentation

X, Y = uniform(400, 1, 6, 6), np.arange(400) % 2
SETS = (X[:200], Y[:200]), (X[200:], Y[200:])


def train(x, y, seed):
    """A model that knows its records however they are flipped, with new noise for each copy."""
    signs = dict(zip(np.sort(x.reshape(len(x), -1))[:, 0].tolist(), 2 * y - 1, strict=True))
    weights = np.random.default_rng(seed).normal(size=36)

    def logits(images):
        flat = images.reshape(len(images), -1)
        known = np.array([signs.get(each, 0) for each in flat.min(1).tolist()])
        score = known + 2**0.5 * np.sin(1000 * flat @ weights)  # the noise has variance 1
        return np.stack([np.zeros(len(flat)), score], 1)

    return adv.Classifier(logits, outputs="logits")


@pytest.fixture(scope="module")
def flipped():
    return adv.membership.train_references(train, *SETS, 64, flip=True)


@pytest.mark.parametrize("attack", ["lira(variance='global'", "lira(offline=True", "rmia(a=0.3"])
def test_a_second_query_with_noise_of_its_own_finds_more_members(flipped, attack):
    aucs = []
    for augmented in (False, True):
        specs = [f"{attack}, augmented={augmented})"]
        model = train(*SETS[0], seed=99)
        records = adv.membership.audit(model, *SETS, specs, references=flipped).records
        aucs.append(roc_auc_score(records.member, records.score))
    # For normal noise, the AUC of k queries is Phi(sqrt(k / 2)): 0.76 and 0.84.
    assert aucs == pytest.approx([0.75, 0.83], abs=0.05)
    assert aucs[1] > aucs[0] + 0.04


@pytest.mark.parametrize("channels_last", [False, True])
def test_the_copies_are_scipys_flips_and_shifts(channels_last):
    x, weights = uniform(3, 3, 7, 5), uniform(3, 7, 5, seed=1)

    def logits(images):
        images = np.moveaxis(images, -1, 1) if channels_last else images
        return np.stack([np.zeros(len(images)), (images * weights).sum((1, 2, 3))], 1)

    given, augmentation = np.moveaxis(x, 1, -1) if channels_last else x, Augmentation(True, 2)
    model = bind_to_inputs(adv.Classifier(logits, outputs="logits"), given)
    found = augmentation.log_odds(model, given, np.ones(3, int))
    assert len(set(augmentation.copies)) == found.shape[1] == 17
    for odds, (flip, *offsets) in zip(found.T, augmentation.copies, strict=True):
        copy = ndimage.shift(x[..., ::-1] if flip else x, (0, 0, *offsets), order=0, mode="mirror")
        np.testing.assert_allclose(odds, (copy * weights).sum((1, 2, 3)), rtol=1e-5)


def test_a_file_keeps_the_queries_beside_what_older_versions_read(flipped, tmp_path):
    flipped.first(4).save(tmp_path / "flipped")
    adv.membership.train_references(train, *SETS, 4).save(tmp_path / "plain")
    loaded = adv.membership.load_references(tmp_path / "flipped")
    assert loaded.augmentation == Augmentation(flip=True)
    np.testing.assert_array_equal(loaded.augmented_odds, flipped.augmented_odds[:4])
    arrays, plain = load_file(tmp_path / "flipped"), load_file(tmp_path / "plain")
    assert arrays.keys() - plain.keys() == {"augmented_odds"}
    for name, array in plain.items():
        np.testing.assert_array_equal(arrays[name], array)


def test_a_checkpoint_resumes_only_with_the_same_queries(flipped, tmp_path):
    options = {"checkpoint": tmp_path / "references", "flip": True}
    adv.membership.train_references(train, *SETS, 2, **options)
    resumed = adv.membership.train_references(train, *SETS, 4, **options)
    np.testing.assert_array_equal(resumed.augmented_odds, flipped.augmented_odds[:4])
    with pytest.raises(adv.InputError, match="made with flip=True and shift=0"):
        adv.membership.train_references(train, *SETS, 4, **options, shift=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"flip": True}, "need images"), ({"shift": -1}, "shift must"), ({"flip": "no"}, "flip is")],
)
def test_what_cannot_be_augmented_is_refused_before_any_training(options, message):
    tables = [(x.reshape(len(x), -1), y) for x, y in SETS]
    with pytest.raises(adv.InputError, match=message):
        adv.membership.train_references(pytest.fail, *tables, **options)
