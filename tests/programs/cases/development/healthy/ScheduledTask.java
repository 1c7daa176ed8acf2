// The main thread waits for a future, which its executor will run in an hour.
// Run: java -cp $PROGRAM ScheduledTask
// State: idle
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

public class ScheduledTask {
    public static void main(String[] arguments) throws Exception {
        var executor = Executors.newSingleThreadScheduledExecutor();
        var report = executor.schedule(() -> "report", 1, TimeUnit.HOURS);
        System.out.println("READY");
        System.out.println(report.get());
        executor.shutdown();
    }
}
