"""What Kafka's container images do before they start a broker, in one table for each image."""
