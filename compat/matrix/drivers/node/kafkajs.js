// KafkaJS. `matrix/driver.py` describes the conversation.
const fs = require("fs");
const readline = require("readline");
const { setTimeout: sleep } = require("timers/promises");
const library = require("kafkajs");

library.CompressionCodecs[library.CompressionTypes.Snappy] = require("kafkajs-snappy");
const CODECS = { none: "None", gzip: "GZIP", snappy: "Snappy" };
const TOPIC = library.ConfigResourceTypes.TOPIC;
const objects = new Map();

function connect({ bootstrap, tls, ca_file, mechanism, user, password }) {
  return new library.Kafka({
    brokers: bootstrap.split(","),
    ssl: tls && (ca_file ? { ca: [fs.readFileSync(ca_file)] } : true),
    sasl: mechanism ? { mechanism, username: user, password } : undefined,
    connectionTimeout: 10000,
    logLevel: library.logLevel.WARN,
    logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
  });
}

const positions = (offsets) => offsets.map(([partition, end]) => ({ partition, offset: `${end}` }));

class Producer {
  async open(options) {
    this.options = options;
    this.client = this.sender = connect(options).producer({
      idempotent: options.idempotent,
      transactionalId: options.transactional_id ?? undefined,
      createPartitioner: library.Partitioners.DefaultPartitioner,
      retry: { retries: 8, maxRetryTime: 2000 },
    });
    await this.client.connect();
  }

  async send({ partition, records }) {
    const { topic, acks, codec } = this.options;
    const [report] = await this.sender.send({
      topic,
      acks,
      compression: library.CompressionTypes[CODECS[codec]],
      messages: records.map((r) => ({ ...r, partition, headers: Object.fromEntries(r.headers) })),
    });
    return records.map((_, index) => Number(report?.baseOffset) + index);
  }

  async begin() {
    this.sender = await this.client.transaction();
  }

  send_offsets({ offsets }) {
    const { group, topic } = objects.get(this.options.consumer).options;
    const topics = [{ topic, partitions: positions(offsets) }];
    return this.sender.sendOffsets({ consumerGroupId: group, topics });
  }

  commit = () => this.sender.commit();
  abort = () => this.sender.abort();
  close = () => this.client.disconnect();
}

class Consumer {
  records = [];

  async open(options) {
    this.options = options;
    const { topic, offset } = options;
    this.client = connect(options).consumer({
      groupId: options.group,
      readUncommitted: !options.read_committed,
      maxBytesPerPartition: options.fetch_bytes,
      heartbeatInterval: options.heartbeat_ms,
      maxWaitTimeInMs: 500,
    });
    this.client.on(this.client.events.CRASH, ({ payload }) => {
      if (!payload.restart) this.failure = payload.error;
    });
    await this.client.connect();
    await this.client.subscribe({ topic, fromBeginning: true });
    const eachMessage = async ({ partition, message }) => {
      this.records.push({
        partition,
        offset: Number(message.offset),
        timestamp: Number(message.timestamp),
        key: message.key?.toString() ?? null,
        value: message.value?.toString() ?? null,
        headers: Object.entries(message.headers).map(([name, data]) => [name, data.toString()]),
      });
    };
    const joined = this.client.run({ autoCommit: false, eachMessage });
    // It reads only as a member of a group, and seeks only once `run` has been called.
    if (offset !== null) this.client.seek({ topic, partition: 0, offset: `${offset}` });
    await joined;
  }

  async poll() {
    if (!this.records.length) await sleep(200);
    if (this.failure) throw this.failure;
    return this.records.splice(0);
  }

  commit({ offsets }) {
    const { topic } = this.options;
    return this.client.commitOffsets(positions(offsets).map((each) => ({ topic, ...each })));
  }

  close = () => this.client.disconnect();
}

class Admin {
  async open(options) {
    this.client = connect(options).admin();
    await this.client.connect();
  }

  async create_topic({ topic, partitions, replicas, configs }) {
    const configEntries = Object.entries(configs).map(([name, value]) => ({ name, value }));
    const topics = [{ topic, numPartitions: partitions, replicationFactor: replicas, configEntries }];
    const created = await this.client.createTopics({ topics, waitForLeaders: false });
    if (!created) throw new Error("the topic already exists");
  }

  async leaders({ topic }) {
    const [{ partitions }] = (await this.client.fetchTopicMetadata({ topics: [topic] })).topics;
    return partitions.sort((a, b) => a.partitionId - b.partitionId).map((each) => each.leader);
  }

  async set_config({ topic, name, value }) {
    const resources = [{ type: TOPIC, name: topic, configEntries: [{ name, value }] }];
    await this.client.alterConfigs({ resources });
  }

  async config({ topic, name }) {
    const resources = [{ type: TOPIC, name: topic, configNames: [name] }];
    const found = await this.client.describeConfigs({ resources });
    return found.resources[0].configEntries[0].configValue;
  }

  async offset_at({ topic, timestamp }) {
    if (timestamp >= 0) {
      return Number((await this.client.fetchTopicOffsetsByTimestamp(topic, timestamp))[0].offset);
    }
    const [{ low, high }] = await this.client.fetchTopicOffsets(topic);
    return Number([low, high].at(timestamp));
  }

  async delete_records({ topic, offset }) {
    await this.client.fetchTopicOffsets(topic); // The next call does not load the metadata itself.
    await this.client.deleteTopicRecords({ topic, partitions: positions([[0, offset]]) });
  }

  async group_state({ group }) {
    const [found] = (await this.client.describeGroups([group])).groups;
    return [found.state, found.members.length];
  }

  async group_offset({ group, topic }) {
    const [found] = await this.client.fetchOffsets({ groupId: group, topics: [topic] });
    return Number(found.partitions[0].offset);
  }

  topics = () => this.client.listTopics();
  delete_topic = ({ topic }) => this.client.deleteTopics({ topics: [topic] });
  add_partitions = ({ topic, total }) =>
    this.client.createPartitions({ topicPartitions: [{ topic, count: total }] });
  groups = async () => (await this.client.listGroups()).groups.map((each) => each.groupId);
  delete_group = ({ group }) => this.client.deleteGroups([group]);
  close = () => this.client.disconnect();
}

const KINDS = { producer: Producer, consumer: Consumer, admin: Admin };

async function perform({ target, method, arguments: given }) {
  if (!(method in KINDS)) return objects.get(target)[method](given);
  objects.set(target, new KINDS[method]());
  return objects.get(target).open(given);
}

readline
  .createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const request = JSON.parse(line);
    const reply = await perform(request).then(
      (result) => ({ result }),
      (error) => ({ error: `${error.name}: ${error.message}` }),
    );
    console.log(JSON.stringify({ id: request.id, ...reply }));
  });
