"""A simulated disk, network, clock and ZooKeeper, which stand in for a broker's real ones."""
