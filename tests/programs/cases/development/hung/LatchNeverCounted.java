// A task throws before it counts a latch down, and the main thread waits for the latch.
// Run: java -cp $PROGRAM LatchNeverCounted
// State: stuck
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;

public class LatchNeverCounted {
    public static void main(String[] arguments) throws InterruptedException {
        var parsed = new CountDownLatch(2);
        var executor = Executors.newFixedThreadPool(2);
        for (String quality : new String[] {"30", "?"}) {
            executor.submit(() -> {
                Integer.parseInt(quality);
                parsed.countDown();
            });
        }
        System.out.println("READY");
        parsed.await(); // FAULT
        executor.shutdown();
    }
}
