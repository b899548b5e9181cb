import numpy as np
import pytest
from art.attacks.evasion import FastGradientMethod
from art.defences.preprocessor import SpatialSmoothing
from art.estimators.classification import PyTorchClassifier, SklearnClassifier
from sklearn.ensemble import RandomForestClassifier
from torch import nn
from toys import conv_net, uniform

import adversarium as adv


def in_art(**options):
    return PyTorchClassifier(
        conv_net(), nn.CrossEntropyLoss(), (3, 8, 8), 4, clip_values=(0, 1), **options
    )


@pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])
@pytest.mark.parametrize(("norm", "eps"), [(np.inf, 0.03), (2, 0.5)])
def test_our_fgsm_equals_arts_through_to_art(framework, norm, eps):
    model = adv.zoo.load("fashion-cnn", framework)
    data = adv.zoo.non_members("fashion-cnn", framework)[:30]
    ours = adv.robustness.audit(model, data, adv.Threat(norm, eps), ["fgsm"])
    theirs = FastGradientMethod(model.to_art(), norm=norm, eps=eps, eps_step=eps).generate(
        data.x, data.y
    )
    # Where the model is sure, ART's cross-entropy has rounded part of the gradient away.
    unsure = ours.records.correct.to_numpy() & (ours.clean_probabilities.max(1) < 0.999)
    assert unsure.sum() >= 3
    assert np.isclose(ours.attempts[unsure], theirs[unsure], atol=1e-4).mean() > 0.999


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocessing": (np.array([0.2, 0.4, 0.6]), np.array([0.5, 1, 2]))},
        {"preprocessing_defences": SpatialSmoothing(channels_first=True, clip_values=(0, 1))},
    ],
)
def test_from_art_keeps_answers_bounds_and_gradients(options):
    estimator = in_art(**options)
    model = adv.Classifier.from_art(estimator)
    x, y = uniform(10, 3, 8, 8), np.eye(4)[np.arange(10) % 4]
    np.testing.assert_allclose(model.logits(x), estimator.predict(x), atol=1e-5)
    np.testing.assert_allclose(
        model.to_art().loss_gradient(x, y), estimator.loss_gradient(x, y), atol=1e-5
    )
    assert model.bounds == (0, 1)


def test_a_forest_goes_there_and_back():
    x = uniform(30, 5)
    forest = RandomForestClassifier(5, random_state=0).fit(x, np.arange(30) % 3)
    for model in (
        adv.Classifier(SklearnClassifier(forest)),
        adv.Classifier(adv.Classifier(forest).to_art()),
    ):
        np.testing.assert_allclose(model.probabilities(x), forest.predict_proba(x), atol=1e-6)
        assert model.access == "scores"


def test_art_leaves_the_module_in_its_mode_and_needs_a_shape():
    net = conv_net()
    adv.Classifier(net, input_shape=(3, 8, 8)).to_art().predict(uniform(2, 3, 8, 8))
    assert net.training
    with pytest.raises(adv.InputError, match="input_shape="):
        adv.Classifier(net).to_art()
