"""Java and librdkafka on the consumer protocol and between protocols, seen by Kafka's tools."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

from harness import java, processes
from harness.members.scene import CONSUMER, COOPERATIVE, EAGER, PARTITIONS, Scene


def tool(broker, name, *arguments):
    result = processes.run(
        *java.tool(name), "--bootstrap-server", broker.bootstrap, *arguments, check=False
    )
    return result.stdout + result.stderr


def rows(output, group):
    return [line.split() for line in output.splitlines() if line.startswith(group)]


def migrate(scene, modern_clients):
    """Every member restarts under the consumer protocol, one at a time, and then back."""
    classic = [scene.join("first"), scene.join("second")]
    scene.wait_until_even()
    scene.check_that_records_flow()

    modern = []
    for member, client in zip(classic, modern_clients, strict=True):
        modern.append(scene.join("modern", client=client, mode=CONSUMER, pattern=True))
        scene.wait_until_even()
        scene.check_that_records_flow()
        assert scene.group_type() == "CONSUMER"
        member.leave()

    scene.join("third")
    scene.wait_until_even()
    scene.check_that_records_flow()
    for member in modern:
        member.leave()
    scene.wait_until_even()
    scene.check_that_records_flow()
    assert scene.group_type() == "CLASSIC"


def test_mixed_groups_during_a_migration(broker):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        scenes = [
            Scene(broker, "java", COOPERATIVE, stack),
            Scene(broker, "librdkafka", EAGER, stack),
        ]
        list(pool.map(migrate, scenes, [("librdkafka", "librdkafka"), ("java", "librdkafka")]))


def test_the_tools_describe_reset_and_delete(broker):
    def groups(*arguments):
        return tool(broker, "consumer-groups", *both, *arguments)

    with contextlib.ExitStack() as stack:
        classic, modern = scenes = [
            Scene(broker, "librdkafka", m, stack) for m in (EAGER, CONSUMER)
        ]
        both = ["--group", classic.group, "--group", modern.group]
        members = [scene.join("only") for scene in scenes]
        for scene in scenes:
            scene.wait_until_even()
            scene.check_that_records_flow()

        listed = tool(broker, "groups", "--list")
        assert rows(listed, classic.group) == [[classic.group, "Classic", "consumer"]]
        assert rows(listed, modern.group) == [[modern.group, "Consumer", "consumer"]]
        offsets, states = groups("--describe"), groups("--describe", "--state")
        for scene, assignor in zip(scenes, ("range", "uniform"), strict=True):
            assert sorted(row[1:6] + row[7:] for row in rows(offsets, scene.group)) == [
                [scene.topic, str(index), "5", "5", "0", "/127.0.0.1", "rdkafka"]
                for index in range(PARTITIONS)
            ]
            assert rows(states, scene.group)[0][-3:] == [assignor, "Stable", "1"]
        assert len(re.findall("could not be deleted.*GroupNotEmpty", groups("--delete"))) == 2

        for member in members:
            member.leave()
        groups("--reset-offsets", "--all-topics", "--shift-by", "-2", "--execute")
        assert classic.committed() == modern.committed() == [3] * PARTITIONS
        tool(
            broker,
            "consumer-groups",
            *both[:2],
            "--delete-offsets",
            "--topic",
            f"{classic.topic}:0",
        )
        assert len(classic.committed()) == PARTITIONS - 1
        assert "was successful" in groups("--delete")
        assert classic.committed() == modern.committed() == []


def test_kafkas_dump_tool_reads_our_records(broker):
    with contextlib.ExitStack() as stack:
        scene = Scene(broker, "librdkafka", EAGER, stack)
        scene.join("classic")
        scene.wait_until_even()
        scene.join("modern", mode=CONSUMER, pattern=True)
        scene.wait_until_even()
        scene.check_that_records_flow()
    files = ",".join(map(str, broker.node().data_dir.glob("__consumer_offsets-*/*.log")))
    dump = processes.run(*java.tool("dump-log"), "--offsets-decoder", "--files", files).stdout
    ours = "\n".join(line for line in dump.splitlines() if scene.group in line)
    assert set(re.findall(r'key: \{"type":"?(\d+)', ours)) == {
        "1",
        "2",
        "3",
        "5",
        "6",
        "7",
        "8",
        "16",
    }
    assert "Error" not in ours
    assert '"offset":5,' in ours
    assert f'"subscribedTopicNames":["{scene.topic}"]' in ours
