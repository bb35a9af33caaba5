import java.io.FileReader;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** For each properties file, writes to its "topic" and prints "ok" or the class of the failure. */
public class Logins {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            Properties settings = new Properties();
            settings.load(new FileReader(file));
            String topic = (String) settings.remove("topic");
            boolean renews = settings.remove("renews") != null;
            var text = new StringSerializer();
            try (var producer = new KafkaProducer<>(settings, text, text)) {
                do {
                    producer.send(new ProducerRecord<>(topic, "hello")).get();
                } while (renews && total(producer, "successful-reauthentication-total") == 0);
                System.out.println("ok");
            } catch (ExecutionException failure) {
                System.out.println(failure.getCause().getClass().getSimpleName());
            }
        }
    }

    static double total(KafkaProducer<?, ?> producer, String name) throws InterruptedException {
        Thread.sleep(50);
        return producer.metrics().entrySet().stream()
                .filter(metric -> metric.getKey().name().equals(name))
                .mapToDouble(metric -> (Double) metric.getValue().metricValue())
                .sum();
    }
}
