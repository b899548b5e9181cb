"""`make bench`: each figure beside its peer or target. Name parts to run only those."""

import sys

import footprint
import membership
import pgd

PARTS = {
    "pgd": pgd.run,
    "table": membership.table_scaling,
    "attacks": membership.attacks,
    "memory": membership.memory,
    "widgets": footprint.widgets,
    "notebooks": footprint.notebooks,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        if name not in PARTS:
            sys.exit(f"Unknown part {name!r}. Choose from: {', '.join(PARTS)}.")
        print(f"\n== {name}: {PARTS[name].__doc__}")
        PARTS[name]()
