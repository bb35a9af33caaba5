import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client's side of the load; see load_client.py. */
public class LoadClient {
    public static void main(String[] args) throws Exception {
        String topic = args[1];
        int partitions = Integer.parseInt(args[2]);
        Map<String, Object> common = Map.of(
            "bootstrap.servers", args[0], "request.timeout.ms", 8000, "metadata.max.age.ms", 1000);
        Thread consuming = new Thread(() -> consume(common, topic));
        consuming.setDaemon(true);
        consuming.start();
        try (var producer = new KafkaProducer<>(common, new StringSerializer(), new StringSerializer())) {
            for (int number = 0; System.in.available() == 0; number++) {
                String value = "java:" + number;
                producer.send(new ProducerRecord<>(topic, number % partitions, null, value), (at, error) -> {
                    if (error == null) say("acked", at.partition(), at.offset() + " " + value);
                    else System.out.println("failed " + value);
                });
                Thread.sleep(20);
            }
        }
        System.out.println("done");
        System.in.readAllBytes();
    }

    static void consume(Map<String, Object> common, String topic) {
        var settings = new HashMap<>(common);
        settings.putAll(Map.of(
            "group.id", topic + "-java", "enable.auto.commit", false, "auto.offset.reset", "earliest"));
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        while (true) {
            try {
                var ends = new HashMap<TopicPartition, OffsetAndMetadata>();
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    say("read", record.partition(), record.offset() + " " + record.value());
                    ends.put(new TopicPartition(topic, record.partition()), new OffsetAndMetadata(record.offset() + 1));
                }
                if (ends.isEmpty()) continue;
                consumer.committed(consumer.assignment()).forEach(
                    (where, found) -> say("fetched", where.partition(), found == null ? -1 : found.offset()));
                consumer.commitSync(ends);
                ends.forEach((where, end) -> say("committed", where.partition(), end.offset()));
                Thread.sleep(200);
            } catch (KafkaException | InterruptedException error) {
                System.out.println("error " + error);
            }
        }
    }

    static void say(String event, int partition, Object rest) {
        System.out.println(event + " " + partition + " " + rest);
    }
}
