import javaproperties
import pytest
from harness.java import java, with_logger
from harness.processes import Process

CONNECT_VERSION = "4.3.0"


@pytest.fixture
def start_connect(tmp_path):
    """Starts a main class of Kafka Connect with these settings."""
    names = ("runtime", "file", "mirror")
    jars = with_logger(*(f"org.apache.kafka:connect-{name}:{CONNECT_VERSION}" for name in names))

    def start(main_class, settings):
        path = tmp_path / "connect.properties"
        path.write_text(javaproperties.dumps({key: str(each) for key, each in settings.items()}))
        return Process(*java(f"org.apache.kafka.connect.{main_class}", jars), path)

    return start
