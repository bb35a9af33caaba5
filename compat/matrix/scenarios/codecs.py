"""Client and witness read each other's compressed records."""

from ..scene import expect_records, numbered, record
from .registry import scenario


def interchange(scene, codec):
    # The long records fit only if they really are compressed.
    topic = scene.topic(configs={"max.message.bytes": "10000"})
    ours = [record("client " * 2000), *numbered("client", 30)]
    theirs = [record("witness " * 2000), *numbered("witness", 30)]
    scene.client.producer(topic, codec=codec).send(partition=0, records=ours)
    scene.write(topic, theirs, codec=codec)
    expect_records(scene.contents(topic), ours + theirs)
    expect_records(scene.client.reader(topic, offset=0).through("witness-29"), ours + theirs)


for name in ("gzip", "snappy", "lz4", "zstd"):
    scenario(name, name, codec=name)(interchange)
