"""Adversarial training (Madry et al. 2018)."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from adversarium.core.arrays import exact_float, to_tensor
from adversarium.core.backends import backend_for
from adversarium.core.backends.pytorch import TorchBackend, copy_on, moved
from adversarium.core.bound_model import bind
from adversarium.core.classifier import Classifier, borrowing, warn_of_device
from adversarium.core.errors import InputError, whole_number
from adversarium.core.frameworks import comes_from, import_keras, seeded
from adversarium.core.records import as_records, numeric
from adversarium.core.runtime.progress import progress_bar
from adversarium.core.threat import RULES, BoundThreat, Threat, check_eps

Step = Callable[[Tensor, Tensor], None]


def train_adversarially(
    model: Classifier,
    records: Any,
    threat: Threat,
    *,
    epochs: int = 5,
    steps: int = 7,
    batch_size: int = 64,
    learning_rate: float = 0.002,
    seed: int = 0,
) -> Classifier:
    """A copy of a PyTorch or Keras model, trained further with Adam on PGD's examples.

    This is the adversarial training of Madry et al. (2018), https://arxiv.org/abs/1706.06083. It
    costs about `steps` times as much as ordinary training.

    Args:
        model: A `Classifier` with bounds, which is left as it is.
        records: The training records, as for `audit`.
        threat: The perturbations to withstand. It needs an eps.
        epochs: The number of passes over the records.
        steps: The steps of PGD for each batch.
        batch_size: The records in each training step.
        learning_rate: Adam's step size.
        seed: Fixes the order of the records and PGD's random starts.
    """
    counts = {"epochs": epochs, "steps": steps, "batch_size": batch_size}
    epochs, steps, batch_size = (whole_number(*each, minimum=1) for each in counts.items())
    is_plain = isinstance(threat, Threat) and not any(getattr(threat, each) for each in RULES)
    if not is_plain or threat.eps is None or threat.norm == "0":
        raise InputError(
            f"threat is {threat!r}. Give a Threat with an eps in the norm 'inf' or '2', with "
            "nothing frozen and no other rule for columns."
        )
    data = as_records(records, "records")
    seed = whole_number("seed", seed, minimum=0)
    with borrowing(model, seed=seed):
        bound_model = bind(model, records=data)
    model, classes = bound_model.classifier, bound_model.classes
    warn_of_device(model)
    clean = exact_float(numeric(data, "records"))
    box = model.space.box(clean, "records")
    check_eps(threat, *box)
    low, high = (to_tensor(side.astype(clean.dtype)).to(model.device) for side in box)
    bound = BoundThreat(threat.norm, threat.eps, bounds=(low, high))
    x, y = to_tensor(clean), to_tensor(classes.columns(data.y, "records"))
    with seeded(seed), torch.enable_grad():
        student, learn = _trainable_copy(model, learning_rate)
        with progress_bar(epochs * len(x), "training") as bar:
            for _ in range(epochs):
                for rows in torch.randperm(len(x)).split(batch_size):
                    images, labels = x[rows].to(model.device), y[rows].to(model.device)
                    if len(rows) > 1 or batch_size == 1:  # batch norm can't learn from a stray one
                        learn(pgd_examples(student, images, labels, bound, steps), labels)
                    bar.update(len(rows))
    if isinstance(student.model, nn.Module):  # it goes where the user keeps the original
        moved(student.model, backend_for(model.model, "logits").own_device)
    return student


def _trainable_copy(model: Classifier, rate: float) -> tuple[Classifier, Step]:
    student = copy.copy(model)
    student.name = f"{model.name}, adversarially trained"
    if isinstance(model.model, nn.Module):
        network = student.model = copy_on(model.model, model.device).requires_grad_()
        student.backend = backend_for(network, None if model.backend.unsquashed else "logits")
        optimiser = torch.optim.Adam(network.parameters(), rate)
        learner = copy.copy(student)
        learner.backend = TorchBackend(network, unsquash=model.backend.unsquashed, private=True)

        def learn(x: Tensor, y: Tensor) -> None:
            network.train()
            F.cross_entropy(learner(x), y).backward()
            optimiser.step()
            network.eval().zero_grad()

        return student, learn
    if not comes_from(model.model, "keras"):
        raise InputError(
            f"model is a {type(model.model).__name__}. Only a PyTorch or Keras model can be "
            "trained; put any defences in front of it afterwards."
        )
    keras = import_keras()
    clone = student.model = keras.models.clone_model(model.model)
    clone.set_weights(model.model.get_weights())
    student.backend = backend_for(clone, None if model.backend.unsquashed else "logits")
    one_column = clone.outputs[0].shape[-1] == 1
    kind = (
        keras.losses.BinaryCrossentropy
        if one_column
        else keras.losses.SparseCategoricalCrossentropy
    )
    squashed = model.backend.unsquashed or model.outputs == "probabilities"
    clone.compile(keras.optimizers.Adam(rate), kind(from_logits=not squashed))
    return student, lambda x, y: clone.train_on_batch(model.space.normalise(x).numpy(), y.numpy())


def pgd_examples(
    logits: Callable[[Tensor], Tensor], x: Tensor, y: Tensor, threat: BoundThreat, steps: int
) -> Tensor:
    """PGD that goes on past the first mistake, since training needs the highest loss."""
    assert threat.eps is not None
    size = threat.eps * min(1.25, 2.5 / steps)
    current = threat.random_start(x, None)
    for _ in range(steps):
        loss = F.cross_entropy(logits(current.requires_grad_()), y, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, current)
        current = threat.project(current.detach() + size * threat.steepest(gradient), x)
    return current
