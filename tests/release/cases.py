"""Seeded runs of every attack and block. A case returns a result, a table or named arrays."""

import functools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from release import models
from safetensors.torch import save_file
from torch import nn

import adversarium as adv
from adversarium.robustness import transfer

CASES = {}  # name: a function without arguments
SPECS = {}  # name: the spec that the case runs
SEARCHES = set()  # the cases whose path depends on rounding, as a walk along a boundary does

EPS = {"inf": 0.02, "2": 0.2}
QUERY_EPS = {"inf": 0.04, "2": 0.45}
BOTH = ("inf", "2")

MEMBERSHIP = [
    "rule",
    "loss",
    "confidence",
    "entropy",
    "modified_entropy",
    "class_threshold",
    "class_threshold(score='entropy')",
    "learned",
    "learned(model='forest')",
    "learned(model='logistic')",
    "learned(model='mlp')",
    "shadow",
    "lira",
    "lira(offline=True)",
    "lira(variance='record')",
    "rmia",
    "rmia(offline=True)",
    "rmia(offline=True, temperature=2, a=0.3)",
]
WHITE_BOX = {
    "fgsm": BOTH,
    "pgd": BOTH,
    "pgd(steps=5, step_size=0.005, restarts=2, loss='ce')": ["inf"],
    "pgd(steps=5, random_start=False)": ["2"],
    "apgd(steps=25)": BOTH,
    "apgd(steps=10, loss='dlr', targets=2)": BOTH,
    "each_class(steps=8)": BOTH,
    "ddn(steps=30)": ["2"],
    "fmn(steps=30)": BOTH,
    "standard(steps=8, targets=2, queries=60)": BOTH,
}
FROM_SCORES = {
    "bandits": BOTH,
    "nes(pairs=5)": BOTH,
    "parsimonious": BOTH,
    "sign_hunter": BOTH,
    "simba": ["2"],
    "simba(basis='dct')": ["2"],
    "square": BOTH,
    "zo_sign_sgd(probes=10)": BOTH,
}
FROM_LABELS = {
    "boundary": ["2"],
    "cgba": ["2"],
    "evolutionary": ["2"],
    "geoda": BOTH,
    "hop_skip_jump": BOTH,
    "opt": ["2"],
    "rays": ["inf"],
    "sign_flip": ["inf"],
    "sign_opt(probes=20)": BOTH,
}
PRESETS = """i_fgsm transfer_pgd di_fgsm ti_fgsm si_fgsm admix mi_fgsm ni_fgsm pi_fgsm vt rap linbp
    sgm ila fia naa rd ghostnet dra iaa mi_di mi_di_ti mi_di_ti_si vmi vni si_rap sia bsr pgn
    transfer"""
# The presets that train get a low learning rate, since the default one kills so small a network.
TRAINING = {
    "lgv": "stochastic_weight_collecting(epochs=2, lr=1e-5)",
    "swa": "stochastic_weight_averaging(epochs=2, lr=1e-5, gamma=0.001)",
    "bayesian": "sample_from_swag(n_models=5, epochs=2, lr=1e-5, gamma=0.001)",
    "lgv_ghostnet": "stochastic_weight_collecting(epochs=2, lr=1e-5)|ghost",
}
PIPELINES = {
    "identity": {"input_transformation": "identity"},
    "options": {"input_transformation": "DI(8, 12, probability=1)|TI(5)|SI(2, 3)|admix(0.1, 2)"},
    "max_logit": {"loss_function": "max_logit"},
    "named-layer": {"loss_function": "fia_loss('4', N=4)", "backpropagation": "linear('4')"},
    "momentum": {"update_dir_calculation": "momentum(decay=0.5, normalise=False)", "pace": 2},
    "baseline": {"loss_function": "ila_loss", "baseline": "mi_fgsm", "step_size": 0.004},
}


def membership(spec, model=models.leaky_model, size=None):
    members, non_members = (each[:size] for each in models.population())
    needs_references = spec.startswith(("shadow", "lira", "rmia"))
    references = models.references() if needs_references else None
    return adv.membership.audit(
        model(), members, non_members, [spec], references=references, seed=3
    )


def robustness(attack, threat, model=models.image_model, data=models.images, **options):
    x, y = data()
    if options.pop("targeted", False):
        options["targets"] = (y + 1) % 3
    return adv.robustness.audit(model(), (x, y), threat, [attack], seed=3, **options)


def transferred(attack, threat, variants=(1,), surrogate=models.image_model, **options):
    surrogates = [surrogate(variant) for variant in variants]
    options.setdefault("surrogate_data", models.images(32, seed=7))
    with tempfile.TemporaryDirectory() as folder:
        if attack == "dra":
            path = Path(folder) / "tuned.safetensors"
            save_file(models.resnet(2).state_dict(), path)
            attack = f"dra(checkpoint={str(path)!r})"
        return robustness(attack, threat, surrogates=surrogates, **options)


def on_keras(attack, threat, **options):
    model = models.keras_model()
    data = models.labelled(model, models.uniform(8, 8, 8, 3))
    if attack in transfer.presets():
        options["surrogates"] = [model]
    return robustness(attack, threat, lambda: model, lambda: data, **options)


def behind(layer):
    return lambda: models.wrap(nn.Sequential(layer(), models.resnet()))


def labels_only():
    return models.wrap(models.image_model().predict, n_classes=models.N_CLASSES)


def defended():
    step = adv.robustness.bpda(models.Rounding())
    return adv.robustness.defend(models.image_model(), before=step)


def trained():
    threat = adv.Threat("inf", 0.01)
    return adv.robustness.train_adversarially(
        models.image_model(), models.images(32, seed=7), threat, epochs=2, steps=2, batch_size=16
    )


def crafted():
    x, y = models.images()
    threat = adv.Threat("2", EPS["2"])
    examples = transfer.craft(models.image_model(1), (x, y), threat, "mi_di", seed=3)
    return {"logit": models.image_model().logits(examples)[np.arange(len(y)), y]}


def geometry():
    x, y = models.images(3)
    examples = transfer.craft(models.image_model(1), (x, y), adv.Threat("2", 1.0), "i_fgsm")
    surface = transfer.surface([models.image_model()], (x, y), examples, size=4, seed=3)
    saliency = transfer.saliency(models.image_model(), (x, y), examples)
    return {
        "margins": surface.margins["resnet 0"],
        "saliency": saliency.maps.sum(-1),
        "power": transfer.spectrum((x, y), examples).power,
    }


def tool(function, *arguments, **options):
    surrogates = [models.image_model(1), models.image_model(2)]
    targets = [models.image_model(0), models.image_model(3)]
    threat = adv.Threat("inf", EPS["inf"])
    return function(surrogates, targets, models.images(30), threat, *arguments, seed=3, **options)


def alignment():
    networks = [models.image_model(variant) for variant in range(3)]
    return transfer.alignment(networks, models.images())


def add(label, function, attack, *arguments, search=False, **options):
    name = f"{attack}-{label}" if isinstance(attack, str) else label
    name = name.replace(" ", "").replace("'", "")
    assert name not in CASES, name
    CASES[name] = functools.partial(function, attack, *arguments, **options)
    SPECS[name] = attack
    if search:
        SEARCHES.add(name)


def add_membership():
    for spec in MEMBERSHIP:
        add("membership", membership, spec)
    add("membership", membership, "label_only(queries=100)", size=15, search=True)


def add_white_box():
    for spec, norms in WHITE_BOX.items():
        for norm in norms:
            add(f"L{norm}", robustness, spec, adv.Threat(norm, EPS[norm]))
    for spec in ["fgsm", "pgd", "apgd(steps=25)", "standard(steps=8, queries=60)"]:
        add("targeted", robustness, spec, adv.Threat("inf", 0.04), targeted=True)
    add("targeted", robustness, "ddn(steps=30)", adv.Threat("2", None), targeted=True)
    add("smallest-L2", robustness, "ddn", adv.Threat("2", None))
    add("smallest-Linf", robustness, "fgsm", adv.Threat("inf", None))
    for norm in BOTH:
        threat = adv.Threat(norm, None)
        add(f"smallest-L{norm}", robustness, "pgd(steps=5)", threat)
        spec = "standard(steps=4, targets=1, queries=60)"
        add(f"smallest-L{norm}", robustness, spec, threat, search=True)
    threat = adv.Threat("inf", EPS["inf"])
    add("random-model", robustness, "pgd(steps=5, eot=3)", threat, behind(models.Noisy))
    add("random-model", robustness, "standard(steps=2)", threat, behind(models.Noisy))
    add(
        "no-gradient", robustness, "standard(steps=4, queries=600)", threat, behind(models.Rounding)
    )
    add("bpda", robustness, "pgd(steps=5)", threat, defended)
    add("trained", robustness, "pgd(steps=5)", threat, trained)
    add("Linf", robustness, "art.ProjectedGradientDescent(max_iter=5)", threat)
    add("smallest-L2", robustness, "art.DeepFool(max_iter=10)", adv.Threat("2", None))


def add_queries():
    for spec, norms in FROM_SCORES.items():
        for norm in norms:
            add(f"L{norm}", robustness, spec, adv.Threat(norm, QUERY_EPS[norm], 120))
    for spec in ["square", "nes(pairs=5)", "sign_hunter"]:
        add("targeted", robustness, spec, adv.Threat("inf", 0.08, 120), targeted=True)
    add("smallest-Linf", robustness, "square", adv.Threat("inf", None, 100))
    for spec, norms in FROM_LABELS.items():
        for norm in norms:
            add(f"smallest-L{norm}", robustness, spec, adv.Threat(norm, None, 250), search=True)
    for spec, norm, eps in [("cgba", "2", 0.8), ("hop_skip_jump", "2", 1.5), ("rays", "inf", 0.05)]:
        threat = adv.Threat(norm, eps, 150)
        add(f"L{norm}", robustness, spec, threat, labels_only, search=True)
        threat = adv.Threat(norm, None, 150)
        add("targeted", robustness, spec, threat, targeted=True, search=True)
    add("from-noise", robustness, "cgba", adv.Threat("2", None, 150), starts="noise", search=True)


def add_tables():
    table = models.table_model, models.frame
    frozen = ["f1", 4]
    for spec in ["pgd", "sign_hunter", "nes(pairs=5)", "standard(steps=8, queries=60)"]:
        add("frozen", robustness, spec, adv.Threat("inf", 0.1, 100, frozen), *table)
    for spec, norm in [("cgba", "2"), ("hop_skip_jump", "2"), ("rays", "inf")]:
        add("frozen", robustness, spec, adv.Threat(norm, None, 150, frozen), *table, search=True)
    for spec in ["column_search", "column_search_labels"]:
        for count in (1, 2):
            add(f"L0-{count}", robustness, spec, adv.Threat("0", count, 150, frozen), *table)
    options = {"model": table[0], "data": table[1], "surrogate_data": None}
    threat = adv.Threat("inf", 0.1, frozen=frozen)
    for spec in ["transfer", "ghostnet"]:
        add("frozen", transferred, spec, threat, surrogate=models.table_model, **options)


def add_keras():
    for spec in ["pgd(steps=5)", "mi_di_ti"]:
        add("keras", on_keras, spec, adv.Threat("inf", 0.012))
    add("keras", on_keras, "square", adv.Threat("inf", 0.04, 40))


def add_transfer():
    threat = adv.Threat("inf", EPS["inf"])
    for name in PRESETS.split():
        add("Linf", transferred, name, threat)
    for name, chain in TRAINING.items():
        spec = f"{name}(source_model_refinement={chain!r})"
        add("Linf", transferred, spec, threat, surrogate=models.trainable_model)
    for name in ["i_fgsm", "transfer_pgd", "mi_di_ti", "ni_fgsm", "vmi", "ila", "transfer"]:
        add("L2", transferred, name, adv.Threat("2", EPS["2"]))
    for name in ["rap(steps=4)", "pgn(steps=2)"]:
        add("L2", transferred, name, adv.Threat("2", EPS["2"]))
    for name in ["mi_fgsm", "fia", "naa", "admix(steps=3)", "transfer"]:
        add("targeted", transferred, name, adv.Threat("inf", 0.05), targeted=True)
    add("smallest-Linf", transferred, "mi_fgsm(steps=3)", adv.Threat("inf", None))
    for label, settings in PIPELINES.items():
        add(f"pipeline-{label}", transferred, transfer.Pipeline(steps=4, **settings), threat)
    for options in ["ensemble='logits'", "ensemble='losses'", "ensemble='turns'"]:
        add("ensemble", transferred, f"mi_fgsm({options})", threat, variants=(1, 2, 3))
    add("ensemble", transferred, "i_fgsm(n_ensemble=2, shuffle=True)", threat, variants=(1, 2, 3))
    CASES["tool-craft"] = crafted
    CASES["tool-geometry"] = geometry
    CASES["tool-alignment"] = alignment
    CASES["tool-matrix"] = functools.partial(tool, transfer.matrix, "mi_di(steps=4)")
    CASES["tool-compare"] = functools.partial(tool, transfer.compare, ["i_fgsm", "ti_fgsm"])
    CASES["tool-by_steps"] = functools.partial(tool, transfer.by_steps, "mi_di(steps=4)")
    CASES["tool-by_eps"] = functools.partial(tool, transfer.by_eps, "mi_di(steps=4)")
    CASES["tool-ablation"] = functools.partial(tool, transfer.ablation, "mi_di_ti(steps=4)")


add_membership()
add_white_box()
add_queries()
add_tables()
add_keras()
add_transfer()


def run(name):
    """What the case finds. The global generators are set, so that the order of cases is free."""
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.simplefilter("ignore", UserWarning)
        torch.manual_seed(0)
        return CASES[name]()


def figures(name):
    """The numbers by which a case is compared with its recording."""
    found = run(name)
    if isinstance(found, dict):
        return {key: values.ravel() for key, values in found.items()}
    if isinstance(found, pd.DataFrame):
        return {key: values.to_numpy() for key, values in found.select_dtypes("number").items()}
    if isinstance(found, adv.membership.MembershipResult):
        return membership_figures(found, name in SEARCHES)
    return robustness_figures(found, name in SEARCHES)


def membership_figures(result, search):
    scores = result.records["score"].to_numpy(float)
    if search:
        return {"median_distance": np.median(scores, keepdims=True)}
    return {
        "score": scores,
        "auc": result.table["auc"].to_numpy(float),
        "advantage": result.table["advantage"].to_numpy(float),
        "n_warnings": np.array([len(result.warnings)]),
    }


def robustness_figures(result, search):
    records = result.records
    if search:
        distances = records["distance"][records["status"] == "fooled"].to_numpy(float)
        return {
            "n_fooled": np.array([len(distances)]),
            "median_distance": np.median(distances, keepdims=True),
        }
    # At a fixed eps, distances say little. The answer to the last try shows where it ended.
    confidence = result.attempt_probabilities[np.arange(len(records)), records["label"].astype(int)]
    return {
        "status": records["status"].to_numpy(str),
        "distance": records["distance"].to_numpy(float),
        "queries": records["queries"].to_numpy(int),
        "log_probability": np.log(confidence.astype(float)),
        "n_warnings": np.array([len(result.warnings)]),
    }
