// One thread waits for a monitor, whose holder sleeps before it tries a request again.
// Run: java -cp $PROGRAM MonitorHolderSleeps
// State: idle
public class MonitorHolderSleeps {
    static synchronized void request() {
        System.out.println("READY");
        try {
            Thread.sleep(3_600_000);
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] arguments) {
        new Thread(MonitorHolderSleeps::request).start();
        request();
    }
}
