import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Properties;
import org.apache.commons.rng.UniformRandomProvider;
import org.apache.commons.rng.sampling.distribution.ChengBetaSampler;
import org.apache.commons.rng.simple.RandomSource;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The plain job in Kafka Streams, with a logged store. The argument is its processing.guarantee. */
public class StreamsJob {
    public record Event(String type, String experiment, String id, String shown, boolean won) {}

    public record Decision(String type, String experiment, String id, String arm) {}

    static final int ARMS = Integer.parseInt(System.getenv("PEER_ARMS"));
    static final String ARM = "arm-";
    static final ObjectMapper JSON =
        new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

    /** An experiment's state is each arm's alpha, then each arm's beta. */
    static class Bandit extends ContextualFixedKeyProcessor<String, Event, Decision> {
        final UniformRandomProvider rng = RandomSource.XO_RO_SHI_RO_128_PP.create();
        KeyValueStore<String, double[]> store;

        @Override
        public void init(FixedKeyProcessorContext<String, Decision> context) {
            super.init(context);
            store = context.getStateStore("counts");
        }

        @Override
        public void process(FixedKeyRecord<String, Event> record) {
            Event event = record.value();
            double[] counts = store.get(record.key());
            if (counts == null) {
                counts = new double[2 * ARMS];
                Arrays.fill(counts, 1);
            }
            if (event.type().equals("request")) {
                String arm = ARM + choose(counts);
                context().forward(
                    record.withValue(new Decision("decision", event.experiment(), event.id(), arm)));
            } else if (event.type().equals("reward")) {
                int arm = Integer.parseInt(event.shown().substring(ARM.length()));
                counts[event.won() ? arm : ARMS + arm]++;
                store.put(record.key(), counts);
            }
        }

        int choose(double[] counts) {
            int best = 0;
            double largest = -1;
            for (int arm = 0; arm < ARMS; arm++) {
                double draw = ChengBetaSampler.of(rng, counts[arm], counts[ARMS + arm]).sample();
                if (draw > largest) {
                    largest = draw;
                    best = arm;
                }
            }
            return best;
        }
    }

    static <T> Serde<T> json(Class<T> type) {
        var writer = JSON.writerFor(type);
        var reader = JSON.readerFor(type);
        return Serdes.serdeFrom(
            (topic, value) -> {
                try {
                    return writer.writeValueAsBytes(value);
                } catch (IOException error) {
                    throw new UncheckedIOException(error);
                }
            },
            (topic, bytes) -> {
                try {
                    return reader.readValue(bytes);
                } catch (IOException error) {
                    throw new UncheckedIOException(error);
                }
            });
    }

    static Serde<double[]> doubles() {
        return Serdes.serdeFrom(
            (topic, counts) -> {
                var buffer = ByteBuffer.allocate(Double.BYTES * counts.length);
                buffer.asDoubleBuffer().put(counts);
                return buffer.array();
            },
            (topic, bytes) -> {
                var counts = new double[bytes.length / Double.BYTES];
                ByteBuffer.wrap(bytes).asDoubleBuffer().get(counts);
                return counts;
            });
    }

    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        builder.addStateStore(
            Stores.keyValueStoreBuilder(
                    Stores.inMemoryKeyValueStore("counts"), Serdes.String(), doubles())
                .withCachingEnabled());
        builder.stream(System.getenv("PEER_INPUT"), Consumed.with(Serdes.String(), json(Event.class)))
            .processValues(Bandit::new, "counts")
            .to(System.getenv("PEER_OUTPUT"), Produced.with(Serdes.String(), json(Decision.class)));

        var settings = new Properties();
        settings.put("application.id", System.getenv("PEER_GROUP"));
        settings.put("bootstrap.servers", System.getenv("PEER_BROKER"));
        settings.put("state.dir", System.getenv("PEER_STATE"));
        settings.put("processing.guarantee", arguments[0]);
        settings.put("producer.batch.size", 200_000); // As Kafka's tuning advice has it.
        new KafkaStreams(builder.build(), settings).start();
    }
}
