// A shutdown hook fails, and the handler of uncaught exceptions calls System.exit a second time.
// Run: java -Xmx64m -cp $PROGRAM ExitInsideShutdownHook 2>&1 | tee tool.log
// State: stuck
// Source: https://github.com/mesos/spark/pull/482
import java.io.File;

public class ExitInsideShutdownHook {
    static void removeScratchFiles() {
        for (File file : new File("scratch").listFiles()) file.delete();
    }

    public static void main(String[] arguments) {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1); // FAULT
        });
        var cleaner = new Thread(ExitInsideShutdownHook::removeScratchFiles);
        Runtime.getRuntime().addShutdownHook(cleaner);
        System.out.println("READY");
        System.exit(0);
    }
}
