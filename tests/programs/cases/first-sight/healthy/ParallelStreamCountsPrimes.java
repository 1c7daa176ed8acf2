// The main thread waits for a fork-join pool, whose two threads count primes.
// Run: time java -Xmx64m -cp $PROGRAM ParallelStreamCountsPrimes
// State: progressing
import java.util.concurrent.ForkJoinPool;
import java.util.stream.LongStream;

public class ParallelStreamCountsPrimes {
    static boolean isPrime(long number) {
        for (long divisor = 2; divisor * divisor <= number; divisor++)
            if (number % divisor == 0) return false;
        return true;
    }

    public static void main(String[] arguments) throws Exception {
        var candidates = LongStream.range(2, 100_000_000_000L).parallel();
        var primes = candidates.filter(ParallelStreamCountsPrimes::isPrime);
        var count = new ForkJoinPool(2).submit(primes::count);
        System.out.println("READY");
        System.out.println(count.get());
    }
}
