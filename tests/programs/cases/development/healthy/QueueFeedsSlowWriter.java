// A producer is mostly parked on a full queue, which a throttled writer drains.
// Run: java -cp $PROGRAM QueueFeedsSlowWriter
// State: progressing
import java.io.FileOutputStream;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executors;

public class QueueFeedsSlowWriter {
    public static void main(String[] args) throws Exception {
        var records = new ArrayBlockingQueue<String>(8);
        Executors.newSingleThreadExecutor().submit(() -> {
            try (var output = new FileOutputStream("records.txt")) {
                while (true) {
                    output.write(records.take().getBytes());
                    Thread.sleep(700);
                }
            }
        });
        System.out.println("READY");
        for (int n = 0; n < 100000; n++)
            records.put("record " + n + "\n");
    }
}
