"""python compat/benchmark [CASE...]"""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)

from benchmark.command import main  # noqa: E402

main()
