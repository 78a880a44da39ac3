"""Runs the benchmark of docs/project/performance.md, or the parts of it that are named."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import delta
import embedded
import latency
import proof
import scaling
import server
from measure import NOW, ROOT, Bench

Part = Callable[[Bench], None]
ON_A_SERVER: dict[str, Part] = {"day": server.production_day, "ticks": server.usual_ticks, "tds": server.first_loads}
PARTS: dict[str, Part] = {
    **ON_A_SERVER,
    "peers": embedded.peers,
    "settings": embedded.settings,
    "growth": embedded.growth,
    "tenfold": scaling.tenfold,
    "quarantine": scaling.large_bad_rows,
    "delta": delta.row_groups_and_vectors,
    "reading": embedded.reading,
    "loads": proof.first_loads,
    "checks": proof.checks,
    "adoption": proof.adoption,
    "latency": latency.change_to_row,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--baseline", type=Path, help="a binary to run beside this build, in place of release 0.2.0")
    parser.add_argument("--keys", type=int, default=200_000, help="the size of the large table")
    parser.add_argument("--runs", type=int, default=3, help="how often a first load or a tick is timed")
    parser.add_argument("--limit", type=int, default=900, help="the seconds after which a step of the day is ended")
    args = parser.parse_args()
    binaries = {NOW: ROOT / "target/release/tidemark"}
    if args.baseline:
        binaries["the baseline"] = args.baseline.resolve()
    for part in args.parts:
        if part in ON_A_SERVER and not server.SERVER:
            print(f"NOT RUN: {part}, as TIDEMARK_TEST_SQLSERVER is not set")
            continue
        with tempfile.TemporaryDirectory(dir=ROOT / "target") as work:
            PARTS[part](Bench(binaries, Path(work), args.keys, args.runs, args.limit))


if __name__ == "__main__":
    main()
