// An exception skips the executor's shutdown, so its idle threads keep the JVM alive.
// Run: java -cp $PROGRAM ExecutorNeverShutDown
// State: stuck
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

public class ExecutorNeverShutDown {
    public static void main(String[] args) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(2);
        System.out.println("READY");
        for (String field : new String[] {"12", "chrX"})
            System.out.println(pool.submit(() -> Integer.parseInt(field)).get()); // FAULT
        pool.shutdown();
    }
}
