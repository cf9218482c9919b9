import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Makes this Java trust the authorities in a PEM file as well as its own. */
class Trust {
    public static void main(String[] arguments) throws Exception {
        var folder = new File(System.getProperty("java.home"), "lib/security");
        var password = "changeit".toCharArray();
        var store = KeyStore.getInstance(new File(folder, "cacerts"), password);
        var pem = new FileInputStream(arguments[0]);
        for (var authority : CertificateFactory.getInstance("X.509").generateCertificates(pem)) {
            store.setCertificateEntry("machine-" + store.size(), authority);
        }
        try (var preferred = new FileOutputStream(new File(folder, "jssecacerts"))) {
            store.store(preferred, password);
        }
    }
}
