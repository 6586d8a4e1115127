"""The long fault run: python -m tests.faults [--kills 200] [--seed 1] [--store sqlite]"""

import argparse

from tests.faults import storm

STORES = ["sqlite", "postgresql"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="shared between the stores")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store", nargs="+", choices=STORES, default=STORES)
    options = parser.parse_args()
    for store in options.store:
        counts = storm.run(store, -(-options.kills // len(options.store)), options.seed)
        print(f"\n| Every check passed on {store} | Count |\n| --- | --- |")
        print("\n".join(f"| {name} | {n} |" for name, n in sorted(counts.items())), flush=True)
