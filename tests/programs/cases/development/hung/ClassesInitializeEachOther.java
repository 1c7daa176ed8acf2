// Two threads start the initializers of two classes that each need the other.
// Run: java -cp $PROGRAM ClassesInitializeEachOther
// State: stuck
// Source: https://github.com/functionaljava/functionaljava/issues/321
import java.util.concurrent.Phaser;

public class ClassesInitializeEachOther {
    static final Phaser both = new Phaser(2);

    static class Genome {
        static int size = both.arriveAndAwaitAdvance() + Index.size; // FAULT
    }

    static class Index {
        static int size = both.arriveAndAwaitAdvance() + Genome.size; // FAULT
    }

    public static void main(String[] args) {
        new Thread(() -> System.out.println(Index.size)).start();
        System.out.println("READY");
        System.out.println(Genome.size);
    }
}
