import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.factory.annotation.*;
import org.springframework.boot.*;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.*;

/**
 * Sends words to NAME-words, and copies them in upper case to NAME-shouts: --name=NAME --words=COUNT
 *
 * <p>The listener fails once, after it has sent its copy, so Spring must abort and try again.
 */
@SpringBootConfiguration(proxyBeanMethods = false)
@EnableAutoConfiguration
public class Shouting {
    private final AtomicBoolean hasFailed = new AtomicBoolean();
    @Autowired KafkaTemplate<String, String> template;
    @Value("${name}") String name;
    @Value("${words}") int words;

    public static void main(String[] args) {
        SpringApplication.run(Shouting.class, args);
    }

    @Bean
    static KafkaAdmin.NewTopics topics(@Value("${name}") String name) {
        return new KafkaAdmin.NewTopics(
                TopicBuilder.name(name + "-words").partitions(3).replicas(3).build(),
                TopicBuilder.name(name + "-shouts").partitions(3).replicas(3).build());
    }

    @Bean
    ApplicationRunner speak() {
        return arguments -> template.executeInTransaction(sender -> {
            for (int number = 0; number < words; number++) {
                sender.send(name + "-words", "key-" + number, "word-" + number);
            }
            return null;
        });
    }

    @KafkaListener(groupId = "${name}", topics = "${name}-words", concurrency = "3")
    void shout(ConsumerRecord<String, String> word) {
        template.send(name + "-shouts", word.key(), word.value().toUpperCase()).join();
        if (word.value().equals("word-7") && !hasFailed.getAndSet(true)) {
            throw new IllegalStateException("the planned failure");
        }
    }
}
