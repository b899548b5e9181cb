"""The class that Armory's tutorial has its readers write. The scenario tests use it too."""

import numpy as np
from art.attacks.evasion import ProjectedGradientDescent


class CustomAttack(ProjectedGradientDescent):
    """One image at a time: targeted PGD against each wrong class in order, until one works."""

    def __init__(self, estimator, **options):
        super().__init__(estimator, **options | {"targeted": True})

    def generate(self, x, y):
        return np.concatenate(
            [self.first_success(*pair) for pair in zip(x[:, None], y, strict=True)]
        )

    def first_success(self, image, label):
        for target in np.delete(np.arange(self.estimator.nb_classes), label):
            candidate = super().generate(image, np.array([target]))
            if self.estimator.predict(candidate).argmax() != label:
                break
        return candidate
