"""Sends the same requests to Klamm and to Apache Kafka, and compares the replies."""

import argparse
import sys
import time

from harness.java import RELEASES

from .cases import all_cases
from .runner import Run


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python compat/differential", description=__doc__)
    add = parser.add_argument
    add("--like-kafka", choices=RELEASES, help="compare Klamm with this flag to that Kafka")
    add("--case", metavar="TEXT", help="run only the fixed cases whose names hold this text")
    add("--jobs", type=int, default=4, help="how many run at once (default: 4)")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    began = time.monotonic()
    cases = [each for each in all_cases() if (arguments.case or "") in each.name]
    with Run(arguments.like_kafka, arguments.jobs) as run:
        failures = run.cases(cases)
    for failure in failures:
        print(failure.report(), end="\n\n")
    print(f"{len(cases)} cases, {len(failures)} failed, {time.monotonic() - began:.0f} s")
    sys.exit(bool(failures))
