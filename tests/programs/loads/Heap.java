import java.util.ArrayDeque;

/** Fills its heap slowly with garbage, and keeps little: java -Xms400m -Xmx400m Heap.java SECONDS_A_STEP */
public class Heap {
    public static void main(String[] arguments) throws InterruptedException {
        var recent = new ArrayDeque<byte[]>();
        for (int step = 0; step < 80; step++) {
            for (int piece = 0; piece < 80; piece++) {
                recent.add(new byte[100_000]);
                if (recent.size() > 200) recent.remove();
            }
            Thread.sleep(1000 * Long.parseLong(arguments[0]));
        }
    }
}
