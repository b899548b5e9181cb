"""`make bench`: each figure beside its peer or target. Name parts to run only those."""

import sys

import challenge
import footprint
import membership
import pgd
import predictions
import queries
import standard

from adversarium.datasets import cifar

PARTS = {
    "pgd": pgd.run,
    "standard": standard.standard,
    "each-class": standard.each_class,
    "table": membership.table_scaling,
    "attacks": membership.attacks,
    "memory": membership.memory,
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
        "query-memory": queries.memory,
    }
else:
    print("The query benchmarks are left out: ADVERSARIUM_DATA holds no CIFAR-10.")

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        if name not in PARTS:
            sys.exit(f"Unknown part {name!r}. Choose from: {', '.join(PARTS)}.")
        print(f"\n== {name}: {PARTS[name].__doc__}")
        PARTS[name]()
