"""python compat/chaos [OPTIONS]"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(ROOT / "compat"), str(ROOT / "tests")]  # As under pytest.

from chaos.command import main  # noqa: E402

main()
