"""How `transfer` was chosen, on targets that its reported figures leave out."""

import numpy as np
from scipy import special
from transfer_imagenet import EPS, FOLDER, SURROGATE, cached, load

import adversarium as adv

transfer = adv.robustness.transfer
MOMENTUM = transfer.preset("mi_fgsm")
LARGE_START = {"input_transformation": "BSR(n_copies=2)", "pace": 2}
LARGE = [
    {},
    {"pace": 1},
    {"grad_calculation": "skip_gradient(gamma=0.5)"},
    {"input_transformation": "SIA(n_copies=2)"},
    {"input_transformation": "BSR(n_copies=2)|TI"},
    {"input_transformation": "BSR(n_copies=2, n_block=2)|DI(probability=1)"},
    {"loss_function": "max_logit"},
    {"source_model_refinement": "iaa"},
]


def log_odds_against(model, x, y):
    logits = model.logits(x)
    own = np.arange(logits.shape[1]) == y[:, None]
    return special.logsumexp(np.where(own, -np.inf, logits), axis=1) - logits[own]


def large(changes=LARGE):
    """ResNet-18 to Swin-T on 12 images, one change at a time: the mean rise in log-odds."""
    data = adv.datasets.read_nips2017(FOLDER, size=12)
    target = load("hf:microsoft/swin-tiny-patch4-window7-224")
    before = cached("swin", lambda: log_odds_against(target, data.x, data.y))
    for change in changes:
        pipeline = MOMENTUM.replace(**LARGE_START | change)

        def attacked(pipeline=pipeline):
            x = transfer.craft(load(SURROGATE), data, adv.Threat("inf", EPS), pipeline)
            return log_odds_against(target, x, data.y)

        rise = cached(f"swin {pipeline.spec}", attacked) - before
        print(f"{rise.mean():5.2f}  {change or LARGE_START}", flush=True)
