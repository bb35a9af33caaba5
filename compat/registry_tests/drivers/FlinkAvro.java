import com.google.gson.*;
import java.io.InputStreamReader;
import java.nio.file.*;
import java.util.Base64;
import org.apache.flink.avro.shaded.org.apache.avro.Schema;
import org.apache.flink.avro.shaded.org.apache.avro.generic.*;
import org.apache.flink.avro.shaded.org.apache.avro.io.DecoderFactory;
import org.apache.flink.formats.avro.registry.confluent.*;

/** Flink's Avro serializer, which has Confluent's Java client inside. See test_serializers.py. */
public class FlinkAvro {
    public static void main(String[] args) throws Exception {
        Schema.Parser parser = new Schema.Parser();
        parser.parse(Path.of(args[1], "address.avsc").toFile());
        Schema schema = parser.parse(Path.of(args[1], "customer.avsc").toFile());
        JsonArray results = new JsonArray();
        for (JsonElement each : JsonParser.parseReader(new InputStreamReader(System.in)).getAsJsonArray()) {
            JsonObject job = each.getAsJsonObject();
            if (job.has("record")) {
                byte[] record = Base64.getDecoder().decode(job.get("record").getAsString());
                var reader = ConfluentRegistryAvroDeserializationSchema.forGeneric(schema, args[0]);
                results.add(JsonParser.parseString(reader.deserialize(record).toString()));
            } else {
                var decoder = DecoderFactory.get().jsonDecoder(schema, job.get("value").toString());
                var value = new GenericDatumReader<GenericRecord>(schema).read(null, decoder);
                String subject = job.get("topic").getAsString() + "-value";
                var writer = ConfluentRegistryAvroSerializationSchema.forGeneric(subject, schema, args[0]);
                results.add(Base64.getEncoder().encodeToString(writer.serialize(value)));
            }
        }
        System.out.println(results);
    }
}
