import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A managed service's rules: few settings, and records of 8 MiB on topics named "roomy". */
public class Policy implements CreateTopicPolicy, AlterConfigPolicy {
    static final Set<String> ALLOWED =
        Set.of("cleanup.policy", "message.timestamp.type", "retention.ms", "retention.bytes");

    public void validate(CreateTopicPolicy.RequestMetadata request) {
        if (request.topic().startsWith("forbidden")) {
            throw new PolicyViolationException("Topics are made in the console");
        }
        check(request.topic(), request.configs());
    }

    public void validate(AlterConfigPolicy.RequestMetadata request) {
        check(request.resource().name(), request.configs());
    }

    static void check(String topic, Map<String, String> settings) {
        settings.forEach((key, value) -> {
            boolean fits = key.equals("max.message.bytes")
                && topic.startsWith("roomy") && Integer.parseInt(value) <= 8 << 20;
            if (!fits && !ALLOWED.contains(key) && !topic.startsWith("__")) {
                throw new PolicyViolationException("Not on this plan");
            }
        });
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
