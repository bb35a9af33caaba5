"""python -m fuzzing, from the tests folder."""

import itertools
import logging
import sys
import time
import traceback
from random import Random

import click

from . import TARGETS

_MOST_FINDINGS = 10


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--minutes", default=1.0, show_default=True, help="Processor time for each parser.")
@click.option("--start", default=0, help="The first seed.")
@click.option("--seed", type=int, help="Run only this seed.")
def main(names, minutes, start, seed):
    logging.disable(logging.CRITICAL)
    failed = False
    for name in names or TARGETS:
        deadline, tried, findings = time.process_time() + 60 * minutes, 0, 0
        for each in itertools.count(start) if seed is None else [seed]:
            tried += 1
            try:
                TARGETS[name](Random(each))
            except Exception:
                findings += 1
                print(f"{name} --seed {each}: {traceback.format_exc(-2)}")
            if time.process_time() > deadline or findings == _MOST_FINDINGS:
                break
        print(f"{name}: {tried} inputs, {findings} findings")
        failed = failed or findings > 0
    sys.exit(failed)


main()
