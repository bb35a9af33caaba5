"""For runs under faults: links to cut, three ZooKeeper nodes, and a check of the result."""
