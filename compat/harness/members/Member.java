import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A group member that commits what it reads and prints what happens: TOPIC KEY=VALUE...
 * A topic that starts with ^ is a pattern. Any input makes the member leave.
 */
public class Member implements ConsumerRebalanceListener {
    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        for (int i = 1; i < args.length; i++) {
            String[] pair = args[i].split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        if (args[0].startsWith("^")) {
            consumer.subscribe(new SubscriptionPattern(args[0]), new Member());
        } else {
            consumer.subscribe(List.of(args[0]), new Member());
        }
        boolean uncommitted = false;
        while (System.in.available() == 0) {
            for (var record : consumer.poll(Duration.ofMillis(100))) {
                System.out.println("event read " + record.value());
                uncommitted = true;
            }
            try {
                if (uncommitted) {
                    consumer.commitSync();
                    uncommitted = false;
                }
            } catch (RebalanceInProgressException | CommitFailedException error) {
                System.out.println("will commit again: " + error);
            }
        }
        consumer.close();
    }

    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(each -> System.out.println("event assigned " + each.partition()));
    }

    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        partitions.forEach(each -> System.out.println("event revoked " + each.partition()));
    }
}
