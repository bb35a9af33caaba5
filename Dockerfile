# The full image has a C compiler, which the compiled record checks need only at this stage.
FROM python:3.13 AS build
COPY . /src
RUN python -m venv /opt/klamm && /opt/klamm/bin/pip install --no-cache-dir /src

FROM python:3.13-slim
COPY --from=build /opt/klamm /opt/klamm
# User 1000 and this directory are those of Apache Kafka's image.
RUN useradd --uid 1000 appuser && install -d -o appuser /var/lib/kafka/data
# The scripts that health checks and init containers call, under each name that Kafka's images use.
RUN mkdir -p /opt/kafka/bin && for name in kafka-topics kafka-broker-api-versions kafka-cluster; do \
        printf '#!/bin/sh\nexec klamm script %s "$@"\n' $name > /opt/kafka/bin/$name.sh \
        && chmod +x /opt/kafka/bin/$name.sh \
        && ln -s /opt/kafka/bin/$name.sh /usr/bin/$name \
        && ln -s /opt/kafka/bin/$name.sh /usr/bin/$name.sh; \
    done
# log.dir is the weaker spelling, so log.dirs replaces it wherever that is given.
ENV PATH=/opt/klamm/bin:$PATH \
    KAFKA_LOG_DIR=/var/lib/kafka/data \
    KLAMM_IN_CONTAINER=1
USER appuser
VOLUME /var/lib/kafka/data
EXPOSE 9092
HEALTHCHECK --interval=10s --start-period=10s CMD ["klamm", "ready"]
CMD ["klamm", "serve"]
