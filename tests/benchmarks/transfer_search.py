"""How `transfer` was chosen, on targets that its reported figures leave out."""

import numpy as np
from scipy import special
from transfer_imagenet import EPS, FOLDER, SURROGATE, cached, load

import adversarium as adv

transfer = adv.robustness.transfer
MOMENTUM = transfer.preset("mi_fgsm")
LARGE_START = {"input_transformation": "BSR(n_copies=2)", "pace": 2}
SIA = {"input_transformation": "SIA(n_copies=2)"}
LARGE = [
    {},
    {"pace": 1},
    {"grad_calculation": "skip_gradient(gamma=0.5)"},
    {"input_transformation": "BSR(n_copies=2)|TI"},
    SIA,
    SIA | {"source_model_refinement": "iaa"},
    SIA | {"loss_function": "max_logit"},
]
SMALL = [
    {},
    {"pace": 2},
    *(
        {"pace": 2, slot: block}
        for slot, blocks in {
            "input_transformation": (
                "DI",
                "TI",
                "SI(4)",
                "admix(0.2, 4)",
                "admix(0.2, 2)|SI(2)",
                "SIA(3, 4)",
                "BSR(2, 4)",
                "look_ahead_NI",
            ),
            "loss_function": ("max_logit", "ila_loss", "naa_loss(N=10)"),
            "grad_calculation": ("skip_gradient(0.5)", "PGN(N=2)"),
            "backpropagation": ("linear",),
            "update_dir_calculation": ("sgd", "var_tuning(n_samples=3)|momentum"),
            "source_model_refinement": ("ghost", "iaa"),
        }.items()
        for block in blocks
    ),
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


def small(changes=SMALL):
    """cifar10-resnet to cifar10-cnn and -densenet on 128 images: the mean rise in log-odds."""
    data = adv.datasets.load("cifar10", "test")[872:1000]
    targets = load("cifar10-cnn"), load("cifar10-densenet")
    for change in changes:
        pipeline = MOMENTUM.replace(**change)
        x = transfer.craft(load("cifar10-resnet"), data, adv.Threat("inf", 8 / 255), pipeline)
        rises = [
            log_odds_against(each, x, data.y) - log_odds_against(each, data.x, data.y)
            for each in targets
        ]
        print(f"{np.mean(rises):5.2f}  {change}", flush=True)
