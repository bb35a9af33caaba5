import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.*;

/**
 * Writes the records on stdin, or prints records: write|read BOOTSTRAP COUNT TOPIC:PARTITION:CODEC...
 *
 * <p>A record is a line of words: timestamp, key, value, then names and values of headers. Bytes are
 * "x" and hex digits, or "null". A printed one starts with topic, partition, offset, timestamp type.
 */
public class Records {
    public static void main(String[] args) throws Exception {
        var targets = Arrays.stream(args).skip(3).map(target -> target.split(":")).toList();
        if (args[0].equals("write")) {
            write(args[1], targets);
        } else {
            read(args[1], targets, Integer.parseInt(args[2]) * targets.size());
        }
    }

    static void write(String bootstrap, List<String[]> targets) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in)).lines().toList();
        for (String[] target : targets) {
            Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "compression.type", target[2]);
            try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
                var sent = new ArrayList<Future<RecordMetadata>>();
                for (String line : lines) {
                    String[] words = line.split(" ");
                    var record = new ProducerRecord<>(
                        target[0], Integer.valueOf(target[1]), Long.valueOf(words[0]), bytes(words[1]), bytes(words[2]));
                    for (int i = 3; i < words.length; i += 2) {
                        record.headers().add(words[i], bytes(words[i + 1]));
                    }
                    sent.add(producer.send(record));
                }
                for (var answer : sent) {
                    answer.get();
                }
            }
        }
    }

    static void read(String bootstrap, List<String[]> targets, int remaining) {
        Map<String, Object> settings =
            Map.of("bootstrap.servers", bootstrap, "auto.offset.reset", "earliest", "fetch.max.wait.ms", 50);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(targets.stream().map(t -> new TopicPartition(t[0], Integer.parseInt(t[1]))).toList());
            while (remaining > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    var line = new StringBuilder(String.format("%s %d %d %d %d %s %s",
                        record.topic(), record.partition(), record.offset(), record.timestampType().id,
                        record.timestamp(), word(record.key()), word(record.value())));
                    for (Header header : record.headers()) {
                        line.append(" " + header.key() + " " + word(header.value()));
                    }
                    System.out.println(line);
                    remaining--;
                }
            }
        }
    }

    static byte[] bytes(String word) {
        return word.equals("null") ? null : HexFormat.of().parseHex(word.substring(1));
    }

    static String word(byte[] bytes) {
        return bytes == null ? "null" : "x" + HexFormat.of().formatHex(bytes);
    }
}
