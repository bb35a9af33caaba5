import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;

/** The calls of 2.6 and later that 0.11 lacks. */
public class Release extends Driver.Administering {
    Release(Driver.Arguments a) throws Exception {
        super(a);
    }

    static ConsumerRecords<String, String> poll(Consumer<String, String> client, long millis) {
        return client.poll(Duration.ofMillis(millis));
    }

    static void sendOffsets(
            Producer<?, ?> client, Map<TopicPartition, OffsetAndMetadata> offsets, Driver.Reading from) {
        client.sendOffsetsToTransaction(offsets, from.client.groupMetadata());
    }

    public void set_config(Driver.Arguments a) throws Exception {
        var change = new AlterConfigOp(new ConfigEntry(a.name, a.value), AlterConfigOp.OpType.SET);
        client.incrementalAlterConfigs(Map.of(resource(a), List.of(change))).all().get();
    }

    public void add_partitions(Driver.Arguments a) throws Exception {
        client.createPartitions(Map.of(a.topic, NewPartitions.increaseTo(a.total))).all().get();
    }

    public void delete_records(Driver.Arguments a) throws Exception {
        var before = RecordsToDelete.beforeOffset(a.offset);
        client.deleteRecords(Map.of(new TopicPartition(a.topic, 0), before)).all().get();
    }

    public List<String> groups(Driver.Arguments a) throws Exception {
        return client.listConsumerGroups().all().get().stream().map(each -> each.groupId()).toList();
    }

    public List<Object> group_state(Driver.Arguments a) throws Exception {
        var found = client.describeConsumerGroups(List.of(a.group)).all().get().get(a.group);
        return List.of(found.state().toString(), found.members().size());
    }

    public long group_offset(Driver.Arguments a) throws Exception {
        var found = client.listConsumerGroupOffsets(a.group).partitionsToOffsetAndMetadata().get();
        return found.get(new TopicPartition(a.topic, 0)).offset();
    }

    public void delete_group(Driver.Arguments a) throws Exception {
        client.deleteConsumerGroups(List.of(a.group)).all().get();
    }
}
