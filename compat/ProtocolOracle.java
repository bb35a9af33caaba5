import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.MessageUtil;

/** Lists Kafka's error codes, or reads messages with Kafka's classes and writes them again. */
public class ProtocolOracle {
    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("errors")) {
            for (Errors error : Errors.values()) {
                boolean retriable = error.exception() instanceof RetriableException;
                System.out.println(error.name() + " " + error.code() + " " + retriable);
            }
            return;
        }
        for (String line : Files.readAllLines(Path.of(arguments[1]))) {
            String[] words = line.split(" ", -1);
            var type = ApiMessageType.fromApiKey(Short.parseShort(words[0]));
            short version = Short.parseShort(words[1]);
            var message = words[2].equals("request") ? type.newRequest() : type.newResponse();
            var input = ByteBuffer.wrap(HexFormat.of().parseHex(words[3]));
            message.read(new ByteBufferAccessor(input), version);
            var output = MessageUtil.toByteBufferAccessor(message, version).buffer();
            words[3] = HexFormat.of().formatHex(MessageUtil.byteBufferToArray(output));
            System.out.println(String.join(" ", words));
        }
    }
}
