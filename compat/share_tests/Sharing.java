import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Arguments: bootstrap, group, topic. Acknowledges each record as its value says, the first time,
 * and accepts it the next. Prints each record it gets, and ends once it has settled all up to "stop".
 */
public class Sharing {
    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", arguments[0],
            "group.id", arguments[1],
            "share.acknowledgement.mode", "explicit",
            "share.acquire.mode", "record_limit",
            "max.poll.records", 2,
            "fetch.max.wait.ms", 50);
        var text = new StringDeserializer();
        var seen = new HashSet<Long>();
        try (var consumer = new KafkaShareConsumer<>(settings, text, text)) {
            consumer.subscribe(List.of(arguments[2]));
            boolean stopping = false;
            int expectedAgain = 0;
            while (!stopping || expectedAgain > 0) {
                for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(record.value() + " " + record.deliveryCount().get());
                    var type = AcknowledgeType.ACCEPT;
                    if (!seen.add(record.offset())) {
                        expectedAgain--;
                    } else if (record.value().equals("stop")) {
                        stopping = true;
                    } else {
                        type = AcknowledgeType.valueOf(record.value().toUpperCase());
                    }
                    if (type == AcknowledgeType.RELEASE || type == AcknowledgeType.RENEW) {
                        expectedAgain++;
                    }
                    consumer.acknowledge(record, type);
                }
                consumer.commitSync().values().forEach(error -> error.ifPresent(cause -> {
                    throw cause;
                }));
            }
        }
    }
}
