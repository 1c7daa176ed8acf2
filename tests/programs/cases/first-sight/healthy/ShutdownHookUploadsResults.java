// The program has called System.exit, and its shutdown hook waits for a remote store's receipt.
// Outside: python3 $OUTSIDE/slow_service.py
// Run: java -Xmx64m -cp $PROGRAM ShutdownHookUploadsResults 2>&1 | tee tool.log
// State: idle
import java.io.IOException;
import java.net.Socket;

public class ShutdownHookUploadsResults {
    static void upload() {
        try (var store = new Socket("127.0.0.1", Integer.parseInt(System.getenv("PORT")))) {
            store.getOutputStream().write("results\n".getBytes());
            System.out.println("READY");
            store.getInputStream().read();
        } catch (IOException failure) {
            failure.printStackTrace();
        }
    }

    public static void main(String[] arguments) {
        Runtime.getRuntime().addShutdownHook(new Thread(ShutdownHookUploadsResults::upload));
        System.exit(0);
    }
}
