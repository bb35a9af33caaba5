"""klamm's client commands, run in this process to spare each a start of Python."""

import json
import shlex

from click.testing import CliRunner
from klamm.broker.cli import main


class Commands:
    def __init__(self, address: str, option: str = "--bootstrap-server"):
        self._where = option, address

    def run(self, line: str, input: str | None = None, status: int = 0):
        arguments = [*shlex.split(line), *self._where]
        result = CliRunner().invoke(main, arguments, input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def reported(self, line: str):
        return json.loads(self.run(f"{line} --json").stdout)

    def refusal(self, line: str, input: str | None = None) -> str:
        return self.run(line, input, status=1).stderr
