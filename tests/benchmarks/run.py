"""`make bench`: each figure beside its peer or target. Name parts to run only those."""

import sys

import adult
import challenge
import columns
import footprint
import gradient_peers
import membership
import pgd
import predictions
import queries
import reference_attacks
import stand_ins
import standard
import startup
import transfer_cifar
import transfer_imagenet

from adversarium.datasets import cifar

PARTS = {
    "startup": startup.run,
    "pgd": pgd.run,
    "standard": standard.standard,
    "each-class": standard.each_class,
    "columns": columns.run,
    "table": membership.table_scaling,
    "attacks": membership.attacks,
    "sacro": reference_attacks.sacro,
    "stand-in-images": stand_ins.images,
    "stand-in-tables": stand_ins.tables,
    "memory": membership.memory,
    "transfer-speed": transfer_cifar.speed,
    "predictions": predictions.scaling,
    "challenge-server": challenge.server,
    "champion": challenge.champion,
    "widgets": footprint.widgets,
    "notebooks": footprint.notebooks,
}
if cifar.local_copy():
    PARTS |= {
        "square": queries.square,
        "labels": queries.labels,
        "catalogue": queries.catalogue,
        "query-rate": queries.rate,
        "adv-lib": gradient_peers.run,
        "augmented": reference_attacks.augmented,
        "query-memory": queries.memory,
        "transfer-presets": transfer_cifar.table,
    }
else:
    print("The CIFAR-10 benchmarks are left out: ADVERSARIUM_DATA holds no CIFAR-10.")
if adult.FOLDER.is_dir():
    PARTS["adult"] = adult.run
else:
    print("The reports on Adult are left out: ADVERSARIUM_SHARED holds no data/adult.")
# These take long, and two download models, so they run only when they are named.
BY_NAME = {
    "transfer-imagenet": transfer_imagenet.run,
    "transfer-equal": transfer_imagenet.at_equal_gradients,
    "thorough": footprint.thorough,
}

if __name__ == "__main__":
    chosen, PARTS = sys.argv[1:] or list(PARTS), PARTS | BY_NAME
    for name in chosen:
        if name not in PARTS:
            sys.exit(f"Unknown part {name!r}. Choose from: {', '.join(PARTS)}.")
        print(f"\n== {name}: {PARTS[name].__doc__}")
        PARTS[name]()
