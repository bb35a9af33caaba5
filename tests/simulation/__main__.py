import gc
import logging
import sys
import time
import traceback

import click
import trio
from klamm.broker.host.failures import first_cause

from .accidents import Accidents
from .run import WORKLOADS, simulate

_BY_NAME = {kind.__name__: kind for kind in (*WORKLOADS, Accidents)}


def _stamp(record):
    record.when = trio.current_time() if trio.lowlevel.in_trio_run() else 0
    return True


@click.command()
@click.argument("first", type=int)
@click.argument("count", default=1)
@click.option("--workload", "names", multiple=True, type=click.Choice(_BY_NAME), help="Only these.")
@click.option("--verbose", is_flag=True, help="Print the history and the brokers' logs.")
def main(first, count, names, verbose):
    """Runs COUNT seeds from FIRST, and names those that fail."""
    if verbose:
        logging.basicConfig(level=logging.INFO, format="%(when)8.4f %(message)s", stream=sys.stdout)
        logging.root.handlers[0].addFilter(_stamp)
    gc.freeze()
    gc.set_threshold(50_000)
    failed = 0
    for seed in range(first, first + count):
        try:
            simulate(seed, [_BY_NAME[name] for name in names])
        except Exception as error:
            failed += 1
            cause = first_cause(error)
            if verbose:
                traceback.print_exception(cause, file=sys.stdout)
            print(f"seed {seed}: {cause!r}", flush=True)
    print(f"{count - failed} of {count} seeds passed in {time.process_time():.1f} s of CPU")
    sys.exit(bool(failed))


main()
