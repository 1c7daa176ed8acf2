// The main thread waits for its executor to end, while the last task runs a long Markov chain.
// Run: java -Xmx64m -cp $PROGRAM AwaitsTerminationOfChain
// State: progressing
import java.util.Random;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

public class AwaitsTerminationOfChain {
    static double sample(long steps) {
        var random = new Random(steps);
        double rate = 0, sum = 0;
        for (long step = 0; step < steps; step++) {
            double proposed = rate + random.nextGaussian();
            if (2 * Math.log(random.nextDouble()) < rate * rate - proposed * proposed)
                rate = proposed;
            sum += rate;
        }
        return sum / steps;
    }

    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(2);
        for (long steps : new long[] {1000, 1_000_000_000_000L})
            pool.execute(() -> System.out.println(sample(steps)));
        pool.shutdown();
        System.out.println("READY");
        pool.awaitTermination(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
    }
}
