"""Time beam search against the paper's way: one item at a time, with no cache.

    python -m benchmarks.integration_decoding --model integrator/digits

It needs a trained model of the polynomial corpus, since an untrained one never ends its answers.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

from benchmarks.hardware import describe_hardware
from benchmarks.plain_decoding import PlainSearch
from core.integration.corpus.build import build
from core.integration.corpus.settings import CorpusSettings
from core.integration.decoding import Candidate, search
from core.integration.expressions.tree import Token, read_tokens
from core.integration.prediction import load_model
from core.training.host import fast_host
from studies.cli.options import DEFAULT_STORE
from studies.models import locate

Integrands = Sequence[Sequence[Token]]
Search = Callable[[Integrands], list[list[Candidate]]]
PAPER_LENGTH = 80


def timed(way: Search, integrands: Integrands, device: str) -> tuple[float, list[list[Candidate]]]:
    """Milliseconds for an item, after a warm-up. On a CPU, only the time that this process has had."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    way(integrands[:2])
    start = clock()
    found = way(integrands)
    return 1000 * (clock() - start) / len(integrands), found


def one_at_a_time(plain: PlainSearch, beam: int, integrands: Integrands) -> list[list[Candidate]]:
    return [plain.search(integrand, beam) for integrand in integrands]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True, help="STUDY[/ARM], or an exported folder")
    parser.add_argument("--store", default=DEFAULT_STORE)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--beam", type=int, default=3)
    parser.add_argument("--items", type=int, default=2000)
    parser.add_argument("--plain-items", type=int, default=200, help="how many the slow ways decode")
    args = parser.parse_args()

    torch.set_num_threads(1)
    model = load_model(locate(args.model, args.store, "integration")).to(args.device)
    rows = build(CorpusSettings(valid=args.items))["valid"]
    integrands = [read_tokens(row.integrand) for row in rows]
    sample = integrands[: args.plain_items]
    print(f"{describe_hardware()}; one thread; {args.device}; beam {args.beam}")
    with fast_host():
        ours, expected = timed(partial(search, model, beam=args.beam), integrands, args.device)
        print(f"batched, cached: {ours:.3f} ms an item ({len(integrands)} items)")
        for name, length in ((f"padded to {PAPER_LENGTH}, as in the paper", PAPER_LENGTH), ("unpadded", 0)):
            theirs, found = timed(
                partial(one_at_a_time, PlainSearch(model, length), args.beam), sample, args.device
            )
            same = sum(a[0].tokens == b[0].tokens for a, b in zip(found, expected, strict=False))
            print(
                f"one at a time, no cache, {name}: {theirs:.1f} ms an item, {theirs / ours:.1f}x; "
                f"the same best answer for {same} of {len(sample)}"
            )


if __name__ == "__main__":
    main()
