// The callback that would release a permit is rejected by an executor that has been shut down.
// Run: java -Xmx64m -cp $PROGRAM ReleaseSentToClosedExecutor
// State: stuck
// Source: https://github.com/TimefoldAI/timefold-solver/pull/2374
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;

public class ReleaseSentToClosedExecutor {
    public static void main(String[] arguments) throws Exception {
        var reporters = Executors.newSingleThreadExecutor();
        var mayReport = new Semaphore(1);
        var firstSolution = new CompletableFuture<Double>();
        mayReport.acquire();
        firstSolution.whenCompleteAsync((score, failure) -> mayReport.release(), reporters);
        reporters.shutdown();
        firstSolution.complete(0.93);
        System.out.println("READY");
        mayReport.acquire(); // FAULT
        System.out.println("The final score is " + firstSolution.get());
    }
}
