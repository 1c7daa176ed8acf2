// Two transfers lock the same two accounts in opposite orders.
// Run: java -cp $PROGRAM MonitorsCrossed
// State: stuck or idle
import java.util.concurrent.Phaser;

public class MonitorsCrossed {
    static final Phaser eachHoldsOne = new Phaser(2);

    static void transfer(Object from, Object to) {
        synchronized (from) {
            eachHoldsOne.arriveAndAwaitAdvance();
            System.out.println("READY");
            synchronized (to) { // FAULT
                System.out.println("moved");
            }
        }
    }

    public static void main(String[] arguments) {
        Object left = new Object(), right = new Object();
        new Thread(() -> transfer(left, right)).start();
        transfer(right, left);
    }
}
