import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java side of cases/transactions.py. Answers each line with "TOKEN done COUNT SECONDS":
 * "TOKEN open BOOTSTRAP TOPIC PRODUCERS PARTITIONS", "TOKEN run SECONDS" and "TOKEN close".
 */
public class Transactions {
    static final byte[] VALUE = new byte[100];
    static final List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();
    static final ExecutorService pool = Executors.newCachedThreadPool();
    static String topic;
    static int partitions;

    public static void main(String[] args) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line; (line = lines.readLine()) != null; ) {
                String[] words = line.split(" ");
                long started = System.nanoTime(), count = 0;
                switch (words[1]) {
                    case "open" -> open(words);
                    case "run" -> count = runAll(started + (long) (Double.parseDouble(words[2]) * 1e9));
                    default -> {
                        producers.forEach(KafkaProducer::close);
                        producers.clear();
                    }
                }
                System.out.println(words[0] + " done " + count + " " + (System.nanoTime() - started) / 1e9);
            }
        } finally {
            pool.shutdown();
        }
    }

    static void open(String[] words) throws Exception {
        topic = words[3];
        partitions = Integer.parseInt(words[5]);
        for (int number = 0; number < Integer.parseInt(words[4]); number++) {
            Map<String, Object> settings =
                Map.of("bootstrap.servers", words[2], "transactional.id", "benchmark-" + number, "linger.ms", 0);
            var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
            producer.initTransactions();
            producers.add(producer);
        }
        runAll(System.nanoTime());
    }

    static long runAll(long until) throws Exception {
        var runs = producers.stream().map(each -> pool.submit(() -> transact(each, until))).toList();
        long count = 0;
        for (var run : runs) {
            count += run.get();
        }
        return count;
    }

    static long transact(KafkaProducer<byte[], byte[]> producer, long until) {
        long count = 0;
        do {
            producer.beginTransaction();
            for (int index = 0; index < partitions; index++) {
                producer.send(new ProducerRecord<>(topic, index, null, VALUE));
            }
            // Without this, the client now and then sends its commit ahead of the records.
            producer.flush();
            producer.commitTransaction();
            count++;
        } while (System.nanoTime() < until);
        return count;
    }
}
