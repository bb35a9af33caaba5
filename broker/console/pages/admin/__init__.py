"""The pages and forms that administer a cluster.

The console's client may do everything, so each handler first checks the rights that the same
request would need from the visitor's own client.
"""

from . import access, partitions, settings, transactions

ROUTES = [route for part in (access, partitions, settings, transactions) for route in part.ROUTES]
