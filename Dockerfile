# The full image has a C compiler, which the compiled record checks need only at this stage.
FROM python:3.13 AS build
COPY . /src
RUN python -m venv /opt/klamm && /opt/klamm/bin/pip install --no-cache-dir /src

FROM python:3.13-slim
COPY --from=build /opt/klamm /opt/klamm
# User 1000 is that of Apache's and Confluent's images. Bitnami's volumes belong to group 0, which
# is also the group of any other user that a compose file names by number.
# The scripts and folders are those of the tables in broker/config/containers.
RUN useradd --uid 1000 --user-group --groups 0 --create-home appuser \
    && ln -s /opt/klamm/bin/klamm /usr/bin/klamm \
    && writable=$(/opt/klamm/bin/python -m klamm.broker.cli.container install /) \
    && chown appuser:0 $writable && chmod g=u $writable
ENV PATH=/opt/klamm/bin:$PATH \
    KAFKA_HOME=/opt/kafka \
    KLAMM_IN_CONTAINER=1
# Root only until the entry point, or any klamm command, has made an empty data folder usable.
# The group tells this from a service that asks for root, which stays root.
USER 0:1000
WORKDIR /opt/kafka
VOLUME /var/lib/kafka/data
EXPOSE 9092
HEALTHCHECK --interval=5s --start-period=10s CMD ["klamm", "ready"]
ENTRYPOINT ["/opt/klamm/bin/python", "-I", "-m", "klamm.broker.cli.container.user"]
CMD ["klamm", "serve"]
