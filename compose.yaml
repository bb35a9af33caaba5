# One broker: localhost:9092 from this machine, kafka:19092 from other services.
# Its console is on http://localhost:8080.
services:
  kafka:
    build: .
    ports:
      - "127.0.0.1:9092:9092"
      - "127.0.0.1:8080:8080"
    environment:
      KAFKA_LISTENERS: HOST://:9092,DOCKER://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,DOCKER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,DOCKER:PLAINTEXT
      KAFKA_CREATE_TOPICS: orders:3
      KLAMM_HTTP_PORT: "8080"
      KLAMM_HTTP_HOST: 0.0.0.0
    volumes:
      - data:/var/lib/kafka/data

volumes:
  data:
