"""The system properties, among a JVM's options, that bear on security."""

import re
from collections.abc import Mapping

# Kafka's start script passes all of these to the JVM, and a later one beats an earlier.
_VARIABLES = (
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "KAFKA_HEAP_OPTS",
    "KAFKA_JVM_PERFORMANCE_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_LOG4J_OPTS",
    "KAFKA_OPTS",
    "EXTRA_ARGS",
    "_JAVA_OPTIONS",
)
_SAME_NAME = ("java.security.auth.login.config", "zookeeper.sasl.client")
_SETTINGS = {name: name for name in _SAME_NAME} | {
    "zookeeper.client.secure": "zookeeper.ssl.client.enable",
    "zookeeper.ssl.ciphersuites": "zookeeper.ssl.cipher.suites",
    "zookeeper.ssl.keyStore.location": "zookeeper.ssl.keystore.location",
    "zookeeper.ssl.keyStore.password": "zookeeper.ssl.keystore.password",
    "zookeeper.ssl.trustStore.location": "zookeeper.ssl.truststore.location",
    "zookeeper.ssl.trustStore.password": "zookeeper.ssl.truststore.password",
}
_DEFAULT_TRUST = {
    "javax.net.ssl.trustStore": "ssl.truststore.location",
    "javax.net.ssl.trustStorePassword": "ssl.truststore.password",
}


def java_settings(environ: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The settings that the options stand for, as defaults for `given`."""
    options = " ".join(environ.get(name, "") for name in _VARIABLES)
    properties = dict(re.findall(r"-D([\w.]+)==?[\"']?([^\s\"']+)", options))
    # The JVM's trust store stands in for the system's, which may let more clients in.
    needs_trust = any(
        name.endswith("ssl.client.auth") and text.strip().lower() != "none"
        for name, text in given.items()
    ) and not any(name.startswith("ssl.truststore.") for name in given)
    known = _SETTINGS | (_DEFAULT_TRUST if needs_trust else {})
    return {known[name]: text for name, text in properties.items() if name in known}
