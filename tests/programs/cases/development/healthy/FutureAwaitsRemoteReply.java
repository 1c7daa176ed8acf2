// The main thread joins a future, whose thread waits for a remote service.
// Run: java -cp $PROGRAM FutureAwaitsRemoteReply
// State: idle
// Outside: python3 $OUTSIDE/slow_service.py
import java.net.Socket;
import java.util.concurrent.Executors;

public class FutureAwaitsRemoteReply {
    public static void main(String[] args) throws Exception {
        var pool = Executors.newFixedThreadPool(2);
        var service = new Socket("127.0.0.1", Integer.parseInt(System.getenv("PORT")));
        System.out.println("READY");
        System.out.println(pool.submit(() -> service.getInputStream().read()).get());
        pool.shutdown();
    }
}
