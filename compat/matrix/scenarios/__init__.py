"""What every client is asked to do. A module's name is that of its scenarios' family."""

from . import admin, codecs, consume, failover, groups, login, produce, transactions
from .registry import Scenario, registered

_FAMILIES = (produce, consume, codecs, groups, transactions, admin, login, failover)

SCENARIOS: list[Scenario] = [each for family in _FAMILIES for each in registered[family.__name__]]
