import java.util.ArrayList;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Sends 0, 1, 2... with the default producer until stdin has input, then prints how many: BOOTSTRAP TOPIC */
public class Counter {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        var sent = new ArrayList<Future<RecordMetadata>>();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            while (System.in.available() == 0) {
                sent.add(producer.send(new ProducerRecord<>(args[1], Integer.toString(sent.size()))));
                Thread.sleep(1);
            }
            for (var answer : sent) {
                answer.get();
            }
        }
        System.out.println("acknowledged " + sent.size());
    }
}
