"""What `ablata integrate` solves of a table of integrals, and how long one takes once it has started.

python -m benchmarks.integration_textbook textbook.tsv --skip Rubi- [--model M] [--corpus FOLDER]
"""

import argparse
import resource
import time
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean, median

from core.integration import methods
from core.integration.corpus.samples import real_values
from core.integration.corpus.splits import load_split
from core.integration.corpus.tables import read_integrals
from core.integration.expressions.tree import Expr, from_prefix


def cpu_seconds() -> float:
    """With that of the processes in which SymPy ran."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def shape(integrand: Expr) -> str:
    """The same for constant multiples of one integrand."""
    values = [value for value in real_values(integrand) if value][:3]
    return " ".join(f"{value / values[0]:.7e}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--skip", nargs="*", default=[], help="leave out the sources that start so")
    parser.add_argument("--model")
    parser.add_argument("--store", default="results")
    parser.add_argument("--beam", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument(
        "--corpus", type=Path, help="also score the rows with no multiple in its training split"
    )
    options = parser.parse_args()

    chain: list[methods.Method] = [methods.rules, partial(methods.sympy, seconds=options.seconds)]
    if options.model:
        from core.integration.prediction import load_model, network
        from studies.models import locate

        model = load_model(locate(options.model, options.store, "integration"))
        chain.insert(0, partial(network, model=model, beam=options.beam))
    for method in chain:
        method(["x"])

    rows = [row for row in read_integrals(options.table) if not row.source.startswith(tuple(options.skip))]
    answered, times = [], []
    for row in rows:
        start = cpu_seconds()
        found = None if row.integrand is None else methods.integrate([row.integrand], chain)[0]
        times.append(cpu_seconds() - start)
        answered.append(found.method if found else "none")
    print(f"CPU time for one: median {1000 * median(times):.1f} ms, mean {1000 * fmean(times):.0f} ms")
    report("all rows", answered)
    if options.corpus:
        trained = {shape(from_prefix(pair.integrand)) for pair in load_split(options.corpus, "train")}
        new = [row.integrand is None or shape(row.integrand) not in trained for row in rows]
        report("no multiple trained on", [name for name, kept in zip(answered, new, strict=True) if kept])


def report(label: str, answered: list[str]) -> None:
    shares = ", ".join(f"{name} {n / len(answered):.1%}" for name, n in Counter(answered).most_common())
    print(f"{label} ({len(answered)}): {shares}")


if __name__ == "__main__":
    main()
