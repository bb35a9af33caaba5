"""What an operator does to the files of brokers that are down, and how to look at those files."""

from random import Random

import trio
from klamm.storage.journal.replay import JOURNAL_FILE

DATA = "/data"
_METADATA = f"{DATA}/cluster.metadata"


class _Unlucky(Random):
    def random(self):
        return 0.99


def copy_disk(world, node):
    """As a snapshot of the volume would, whether or not the broker runs."""
    return world.disk(node).after_power_cut(Random(world.random.random()))


def put_back(world, node, copy):
    broker = world.cluster.brokers[node]
    assert broker.node is None
    world.note("put back", node)
    broker.disk = copy


def remove_partition(world, node, name):
    assert world.cluster.brokers[node].node is None
    world.note("remove", node, name)
    disk = world.disk(node)
    if disk.exists(f"{DATA}/{name}"):
        disk.remove_tree(f"{DATA}/{name}")
        disk.sync_directory(DATA)


def copy_metadata(world):
    return dict(world.zookeeper.znodes) if world.zookeeper else world.disk(1).read_file(_METADATA)


def put_back_metadata(world, copy):
    """With the step that docs/clusters.md gives for going on with an older backup."""
    world.note("put back metadata")
    world.forget_image()
    if not world.zookeeper:
        world.disk(1).free_bytes = None
        world.disk(1).replace_file(_METADATA, copy, durable=True)
        return
    world.zookeeper.restore(copy)
    for node in world.nodes:
        world.disk(node).discard(f"{DATA}/.metadata-index")
        world.disk(node).sync_directory(DATA)


async def take_down(world, *nodes):
    """Kills those that still run. None runs when it returns, whatever other faults have done."""
    while running := [node for node in nodes if world.cluster.brokers[node].node]:
        await world.crash(running[0])


async def bring_up(world, node):
    while not world.image(node):
        world.start(node)
        await trio.sleep(0.01)


def has_stopped_cleanly(world, node):
    marks = (f"{DATA}/.running", f"{DATA}/.running-unsynced")
    return not world.cluster.brokers[node].node and not any(map(world.disk(node).exists, marks))


def synced_log(world, node, name):
    """The bytes of a partition's batches that a power cut would leave, among others."""
    files = _files(world.disk(node).after_power_cut(_Unlucky()))
    own = {path: data for path, data in files.items() if path.startswith(f"{DATA}/{name}/")}
    segments = [data for path, data in own.items() if path.endswith(".log")]
    journal = files.get(f"{DATA}/{JOURNAL_FILE}", b"") if own else b""
    return b"".join([*segments, journal])


def _files(disk):
    """The contents of each, by path."""
    found, folders = {}, [DATA]
    while folders:
        path = folders.pop()
        try:
            folders += [f"{path}/{name}" for name in disk.list_directory(path)]
        except NotADirectoryError:
            found[path] = disk.read_file(path)
    return found


def is_set_aside(world, value):
    """Whether a file on some disk holds it, and one of the brokers' messages says where."""
    for node in world.nodes:
        for path, contents in _files(world.disk(node)).items():
            places = (f"{path!r}", f"{path.rpartition('/')[0]!r}")
            if value in contents and any(
                f"{word} {place}" in message
                for message in world.warnings
                for place in places
                for word in ("in", "as")
            ):
                return True
    return False
