import com.google.gson.*;
import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka's own client, in the calls that every release since 0.11 has. A class named Release adds
 * the rest. matrix/driver.py describes the conversation.
 */
public class Driver {
    static final Gson JSON = new GsonBuilder().serializeNulls().create();
    static final Map<String, Object> OBJECTS = new ConcurrentHashMap<>();

    static class Arguments {
        String bootstrap, ca_file, mechanism, user, password, topic, group, codec, name, value;
        String transactional_id, consumer, rebalancing, instance_id;
        boolean tls, idempotent, read_committed;
        int acks, partition, partitions, total, fetch_bytes, heartbeat_ms, connect_ms;
        short replicas;
        Long offset, timestamp;
        long[][] offsets;
        Map<String, String> configs;
        List<Item> records;
    }

    record Request(long id, String target, String method, Arguments arguments) {}

    record Item(
            int partition, long offset, long timestamp, String key, String value,
            List<List<String>> headers) {}

    public static void main(String[] unused) throws IOException {
        var threads = Executors.newCachedThreadPool();
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = lines.readLine()) != null; ) {
            var request = JSON.fromJson(line, Request.class);
            threads.execute(() -> replies.println(JSON.toJson(answer(request))));
        }
        Runtime.getRuntime().halt(0);
    }

    static Map<String, Object> answer(Request request) {
        var reply = new HashMap<String, Object>(Map.of("id", request.id));
        try {
            switch (request.method) {
                case "producer" -> OBJECTS.put(request.target, new Writing(request.arguments));
                case "consumer" -> OBJECTS.put(request.target, new Reading(request.arguments));
                case "admin" -> OBJECTS.put(request.target, new Release(request.arguments));
                default -> {
                    var target = OBJECTS.get(request.target);
                    var method = target.getClass().getMethod(request.method, Arguments.class);
                    reply.put("result", method.invoke(target, request.arguments));
                }
            }
        } catch (Throwable thrown) {
            var error = thrown instanceof InvocationTargetException ? thrown.getCause() : thrown;
            error.printStackTrace();
            reply.put("error", error + (error.getCause() == null ? "" : ": " + error.getCause()));
        }
        return reply;
    }

    static Map<String, Object> connection(Arguments a) throws Exception {
        var settings = new HashMap<String, Object>();
        settings.put("bootstrap.servers", a.bootstrap);
        var transport = a.tls ? "SSL" : "PLAINTEXT";
        settings.put("security.protocol", a.mechanism == null ? transport : "SASL_" + transport);
        if (a.mechanism != null) {
            var module = a.mechanism.equals("PLAIN") ? "plain.Plain" : "scram.Scram";
            var form = "org.apache.kafka.common.security.%sLoginModule required "
                    + "username=%s password=%s;";
            settings.put("sasl.mechanism", a.mechanism);
            settings.put("sasl.jaas.config", form.formatted(module, quote(a.user), quote(a.password)));
        }
        if (a.ca_file != null) {
            settings.put("ssl.truststore.location", trustStore(a.ca_file));
        }
        return settings;
    }

    static String quote(String text) {
        return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"") + '"';
    }

    /** Releases before 2.7 do not read PEM. */
    static synchronized String trustStore(String pem) throws Exception {
        var file = new File("java-" + ProcessHandle.current().pid() + ".jks");
        if (file.exists()) return file.getPath();
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var in = new FileInputStream(pem); var out = new FileOutputStream(file)) {
            for (var each : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
                store.setCertificateEntry("authority-" + store.size(), each);
            }
            store.store(out, new char[0]);
        }
        return file.getPath();
    }

    static Map<TopicPartition, OffsetAndMetadata> positions(String topic, long[][] offsets) {
        var found = new HashMap<TopicPartition, OffsetAndMetadata>();
        for (var each : offsets) {
            found.put(new TopicPartition(topic, (int) each[0]), new OffsetAndMetadata(each[1]));
        }
        return found;
    }

    static KafkaConsumer<String, String> newConsumer(Map<String, Object> settings) {
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    public static class Writing {
        final Arguments options;
        final KafkaProducer<String, String> client;

        Writing(Arguments a) throws Exception {
            options = a;
            var settings = connection(a);
            settings.put("acks", a.acks == -1 ? "all" : "" + a.acks);
            settings.put("compression.type", a.codec);
            settings.put("enable.idempotence", a.idempotent);
            settings.put("max.block.ms", a.connect_ms);
            if (a.transactional_id != null) settings.put("transactional.id", a.transactional_id);
            client = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
            if (a.transactional_id != null) client.initTransactions();
        }

        public List<Long> send(Arguments a) throws Exception {
            var reports = new ArrayList<java.util.concurrent.Future<RecordMetadata>>();
            for (var r : a.records) {
                var record = new ProducerRecord<>(options.topic, a.partition, r.timestamp, r.key, r.value);
                for (var header : r.headers) {
                    record.headers().add(header.get(0), header.get(1).getBytes(StandardCharsets.UTF_8));
                }
                reports.add(client.send(record));
            }
            var offsets = new ArrayList<Long>();
            for (var report : reports) offsets.add(report.get().offset());
            return offsets;
        }

        public void send_offsets(Arguments a) {
            var reading = (Reading) OBJECTS.get(options.consumer);
            Release.sendOffsets(client, positions(reading.options.topic, a.offsets), reading);
        }

        public void begin(Arguments a) { client.beginTransaction(); }

        public void commit(Arguments a) { client.commitTransaction(); }

        public void abort(Arguments a) { client.abortTransaction(); }

        public void close(Arguments a) { client.close(); }
    }

    public static class Reading {
        final Arguments options;
        final KafkaConsumer<String, String> client;

        Reading(Arguments a) throws Exception {
            options = a;
            var settings = connection(a);
            settings.put("group.id", a.group);
            settings.put("enable.auto.commit", false);
            settings.put("auto.offset.reset", "earliest");
            settings.put("isolation.level", a.read_committed ? "read_committed" : "read_uncommitted");
            settings.put("max.partition.fetch.bytes", a.fetch_bytes);
            if (a.instance_id != null) settings.put("group.instance.id", a.instance_id);
            if (a.rebalancing.equals("server")) settings.put("group.protocol", "consumer");
            else settings.put("heartbeat.interval.ms", a.heartbeat_ms);
            if (a.rebalancing.equals("cooperative")) {
                settings.put(
                        "partition.assignment.strategy",
                        "org.apache.kafka.clients.consumer.CooperativeStickyAssignor");
            }
            client = newConsumer(settings);
            if (a.offset == null) {
                client.subscribe(List.of(a.topic));
            } else {
                client.assign(List.of(new TopicPartition(a.topic, 0)));
                client.seek(new TopicPartition(a.topic, 0), a.offset);
            }
        }

        public List<Item> poll(Arguments a) {
            var found = new ArrayList<Item>();
            for (var r : Release.poll(client, 200)) {
                var headers = new ArrayList<List<String>>();
                for (var header : r.headers()) {
                    headers.add(List.of(header.key(), new String(header.value(), StandardCharsets.UTF_8)));
                }
                found.add(new Item(r.partition(), r.offset(), r.timestamp(), r.key(), r.value(), headers));
            }
            return found;
        }

        public void commit(Arguments a) { client.commitSync(positions(options.topic, a.offsets)); }

        public void close(Arguments a) { client.close(); }
    }

    public static class Administering {
        final Map<String, Object> settings;
        final AdminClient client;

        Administering(Arguments a) throws Exception {
            settings = connection(a);
            client = AdminClient.create(settings);
        }

        static ConfigResource resource(Arguments a) {
            return new ConfigResource(ConfigResource.Type.TOPIC, a.topic);
        }

        public void create_topic(Arguments a) throws Exception {
            var topic = new NewTopic(a.topic, a.partitions, a.replicas).configs(a.configs);
            client.createTopics(List.of(topic)).all().get();
        }

        public void delete_topic(Arguments a) throws Exception {
            client.deleteTopics(List.of(a.topic)).all().get();
        }

        public Set<String> topics(Arguments a) throws Exception {
            return client.listTopics().names().get();
        }

        public List<Integer> leaders(Arguments a) throws Exception {
            var result = client.describeTopics(List.of(a.topic));
            // 3.1 brought the first name, and 4.0 removed the second.
            var all = Arrays.stream(result.getClass().getMethods())
                    .filter(method -> method.getName().equals("allTopicNames"))
                    .findAny();
            var method = all.isPresent() ? all.get() : result.getClass().getMethod("all");
            var found = (Map<?, ?>) ((KafkaFuture<?>) method.invoke(result)).get();
            return ((TopicDescription) found.get(a.topic)).partitions().stream()
                    .sorted(Comparator.comparing(TopicPartitionInfo::partition))
                    .map(each -> each.leader().id())
                    .toList();
        }

        public String config(Arguments a) throws Exception {
            var found = client.describeConfigs(List.of(resource(a))).all().get();
            return found.get(resource(a)).get(a.name).value();
        }

        public long offset_at(Arguments a) {
            var partition = new TopicPartition(a.topic, 0);
            try (var consumer = newConsumer(new HashMap<>(settings))) {
                if (a.timestamp == -2) return consumer.beginningOffsets(List.of(partition)).get(partition);
                if (a.timestamp == -1) return consumer.endOffsets(List.of(partition)).get(partition);
                return consumer.offsetsForTimes(Map.of(partition, a.timestamp)).get(partition).offset();
            }
        }

        public void close(Arguments a) { client.close(); }
    }
}
