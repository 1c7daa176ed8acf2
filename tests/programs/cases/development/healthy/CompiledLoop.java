// The main thread joins a worker, whose compiled loop allocates nothing.
// Run: java -cp $PROGRAM CompiledLoop
// State: progressing
public class CompiledLoop {
    public static void main(String[] arguments) throws InterruptedException {
        var worker = new Thread(() -> {
            long state = 1;
            for (long step = 0; step < Long.MAX_VALUE; step++) state = state * 31 + (state >>> 7);
            System.out.println(state);
        });
        worker.start();
        System.out.println("READY");
        worker.join();
    }
}
