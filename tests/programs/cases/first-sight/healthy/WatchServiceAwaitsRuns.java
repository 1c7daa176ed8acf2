// The main thread waits for a sequencer to deliver a run into a folder, and its pool has no work.
// Run: mkdir incoming; java -Xmx64m -cp $PROGRAM WatchServiceAwaitsRuns
// State: idle
import java.nio.file.Path;
import java.nio.file.StandardWatchEventKinds;
import java.util.concurrent.Executors;

public class WatchServiceAwaitsRuns {
    public static void main(String[] arguments) throws Exception {
        var incoming = Path.of("incoming");
        var watcher = incoming.getFileSystem().newWatchService();
        incoming.register(watcher, StandardWatchEventKinds.ENTRY_CREATE);
        var pool = Executors.newFixedThreadPool(2);
        pool.execute(() -> System.out.println("READY"));
        while (true) {
            var key = watcher.take();
            for (var event : key.pollEvents())
                pool.execute(() -> System.out.println(event.context()));
            key.reset();
        }
    }
}
