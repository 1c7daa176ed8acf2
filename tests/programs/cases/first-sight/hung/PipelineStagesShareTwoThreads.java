// Two readers fill a queue and occupy the whole pool, so the stage that empties it never starts.
// Run: time java -Xmx64m -cp $PROGRAM PipelineStagesShareTwoThreads
// State: stuck
// Source: https://github.com/nsoft/jesterj/issues/44
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;

public class PipelineStagesShareTwoThreads {
    public static void main(String[] arguments) throws Exception {
        var documents = new LinkedBlockingQueue<String>(50);
        Callable<Integer> read = () -> {
            for (int number = 0; number < 500; number++) documents.put("text " + number); // FAULT
            return 500;
        };
        Callable<Integer> index = () -> {
            int letters = 0;
            for (int number = 0; number < 1000; number++) letters += documents.take().length();
            return letters;
        };
        var pool = Executors.newFixedThreadPool(2);
        System.out.println("READY");
        pool.invokeAll(List.of(read, read, index));
        pool.shutdown();
    }
}
