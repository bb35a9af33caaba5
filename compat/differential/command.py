"""Sends the same requests to Klamm and to Apache Kafka, and compares the replies."""

import argparse
import sys
import time

from harness.java import RELEASES

from .cases import all_cases
from .runner import Failure, Run
from .sequences import STEPS, THEMES


def _numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",") if each]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python compat/differential", description=__doc__)
    add = parser.add_argument
    add("--like-kafka", choices=RELEASES, help="compare Klamm with this flag to that Kafka")
    add("--sequences", type=int, metavar="N", help="how many random sequences (default: 1000)")
    add("--seed", type=int, help="skip the fixed cases, and run one sequence, or N from this seed")
    add("--steps", type=_numbers, default=range(STEPS), help="only these steps, such as 3,4,17")
    add("--theme", choices=THEMES, help="make every sequence dwell on this")
    add("--case", metavar="TEXT", help="run only the fixed cases whose names hold this text")
    add("--shrink", type=int, default=3, metavar="N", help="failures to shrink (default: 3)")
    add("--jobs", type=int, default=4, metavar="N", help="how many run at once (default: 4)")
    arguments = parser.parse_args()
    if arguments.sequences is None:
        arguments.sequences = 1 if arguments.seed is not None else 0 if arguments.case else 1000
    return arguments


def _report(run: Run, failures: list[Failure], shrinks: int) -> None:
    """Shows the shortest failure of each kind."""
    kinds = {}
    for failure in sorted(failures, key=lambda each: len(each.history)):
        kinds.setdefault(failure.kind if failure.seed is not None else failure.name, []).append(
            failure
        )
    for first, *others in kinds.values():
        if first.seed is not None and shrinks > 0:
            first, shrinks = run.shrunk(first), shrinks - 1
        print(first.report())
        print(f"Likewise seeds {[each.seed for each in others]}\n" if others else "", flush=True)


def main() -> None:
    arguments = _arguments()
    began = time.monotonic()
    first = arguments.seed or 0
    seeds = range(first, first + arguments.sequences)
    with Run(arguments.like_kafka, arguments.jobs, arguments.theme) as run:
        named = [each for each in run.suited(all_cases()) if (arguments.case or "") in each.name]
        cases = named if arguments.seed is None else []
        if not cases and not seeds:
            sys.exit("Nothing to run: no case has such a name.")
        failures = run.cases(cases)
        gaps = run.gaps() if cases and not arguments.case else []
        failures += run.sequences(seeds, arguments.steps)
        requests, excused = run.tally.requests.copy(), run.tally.excused.copy()
        cut_short = len(run.tally.cut_short)
        _report(run, failures, arguments.shrink)
    if gaps:
        print(f"FAILED: no fixed case compares {', '.join(gaps)}\n")
    for subject, count in excused.most_common():
        print(f"{count:7,} excused: {subject.partition(':')[0]}")
    print(
        f"{len(cases)} fixed cases and {len(seeds):,} sequences: {requests.total():,} requests "
        f"in {len(requests)} versions of {len({key for key, _ in requests})} APIs, "
        f"{cut_short} cut short, {len(failures)} failed, {time.monotonic() - began:.0f} s"
    )
    sys.exit(bool(failures or gaps))
