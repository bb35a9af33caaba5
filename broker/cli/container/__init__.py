"""What Klamm does inside its container image, in place of the scripts of Kafka's images."""
