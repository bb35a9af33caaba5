"""How a client finds brokers, partitions and coordinators."""
