"""The store of brokers in separate processes, which leaves consensus to ZooKeeper."""
