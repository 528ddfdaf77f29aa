"""`python -m benchmarks [NAME...]` runs every `bench_NAME.py`, or those named."""

import argparse
import importlib
import os
from pathlib import Path

from barlens.threads import usable_cores
from benchmarks.harness import Bench, print_table


def main() -> None:
    files = Path(__file__).parent.glob("bench_*.py")
    known = sorted(file.stem.removeprefix("bench_") for file in files)
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("MARKET_DATA"),
        help="the folder that holds bars/eurusd_h1.csv.gz (default: $MARKET_DATA)",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(known)}")
    if arguments.data is None or not Bench(arguments.data).bars_file().is_file():
        parser.error("give --data or MARKET_DATA: a folder that holds bars/eurusd_h1.csv.gz")

    bench = Bench(arguments.data)
    print(f"{usable_cores()} cores. {bench.choice.reason}")
    for name in arguments.names or known:
        print(f"\n## {name}\n")
        print_table(importlib.import_module(f"benchmarks.bench_{name}").run(bench))


if __name__ == "__main__":
    main()
