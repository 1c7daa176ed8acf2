// The analysis thread dies for lack of heap, and the reader waits for room in their queue.
// Run: java -Xmx48m -cp $PROGRAM AnalysisRunsOutOfHeap
// State: stuck
// Source: https://github.com/s-andrews/FastQC/issues/86
import java.util.concurrent.ArrayBlockingQueue;

public class AnalysisRunsOutOfHeap {
    static long[] countsByPosition;

    public static void main(String[] arguments) throws Exception {
        var readLengths = new ArrayBlockingQueue<Integer>(100);
        new Thread(() -> {
            try {
                while (true) countsByPosition = new long[150 * readLengths.take()];
            } catch (InterruptedException stopped) {
                Thread.currentThread().interrupt();
            }
        }).start();
        System.out.println("READY");
        for (int read = 0; read < 10000; read++)
            readLengths.put(read == 50 ? 900000 : 100); // FAULT
    }
}
