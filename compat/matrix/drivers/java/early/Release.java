import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;

/** The calls of 0.11 that 4.0 removed. */
public class Release extends Driver.Administering {
    Release(Driver.Arguments a) throws Exception {
        super(a);
    }

    static ConsumerRecords<String, String> poll(Consumer<String, String> client, long millis) {
        return client.poll(millis);
    }

    static void sendOffsets(
            Producer<?, ?> client, Map<TopicPartition, OffsetAndMetadata> offsets, Driver.Reading from) {
        client.sendOffsetsToTransaction(offsets, from.options.group);
    }

    public void set_config(Driver.Arguments a) throws Exception {
        var config = new Config(List.of(new ConfigEntry(a.name, a.value)));
        client.alterConfigs(Map.of(resource(a), config)).all().get();
    }
}
