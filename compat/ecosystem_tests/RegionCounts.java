import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;

/**
 * Finds each order's region, and counts orders by region and second:
 * BOOTSTRAP NAME STATE_DIRECTORY GROUP_PROTOCOL
 *
 * <p>Reads NAME-orders (order, customer) and NAME-customers (customer, region). Writes NAME-joined
 * (order, region) and NAME-counts (region@second, count).
 */
public class RegionCounts {
    public static void main(String[] args) {
        String name = args[1];
        var builder = new StreamsBuilder();
        KTable<String, String> customers = builder.table(name + "-customers");
        KStream<String, String> joined = builder.<String, String>stream(name + "-orders")
                .map((order, customer) -> KeyValue.pair(customer, order))
                .repartition(Repartitioned.as("by-customer"))
                .join(customers, KeyValue::pair)
                .map((customer, orderAndRegion) -> orderAndRegion);
        joined.to(name + "-joined");
        joined.groupBy((order, region) -> region)
                .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(1), Duration.ofHours(1)))
                .count()
                .toStream((region, count) -> region.key() + "@" + region.window().start() / 1000)
                .mapValues(count -> count.toString())
                .to(name + "-counts");

        var settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("application.id", name);
        settings.put("state.dir", args[2]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("replication.factor", 3);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache every step of a count is written, so one lost or repeated step shows.
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("commit.interval.ms", 300);
        settings.put("repartition.purge.interval.ms", 500);
        settings.put("linger.ms", 5);
        settings.put("fetch.max.wait.ms", 100);
        settings.put("group.protocol", args[3]);
        if (args[3].equals("classic")) { // A streams group has these among the group's settings.
            settings.put("session.timeout.ms", 6000);
            settings.put("heartbeat.interval.ms", 300);
        }
        settings.put("transaction.timeout.ms", 60000);

        var streams = new KafkaStreams(builder.build(), settings);
        streams.setUncaughtExceptionHandler(error -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
            return null;
        });
        streams.start();
    }
}
