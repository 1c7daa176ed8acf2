// A wrapper reads a tool's output to its end, while the tool is blocked on writing warnings.
// Run: java -cp $PROGRAM ErrorStreamNeverDrained
// State: stuck
// Source: https://github.com/dafny-lang/dafny/issues/2156
public class ErrorStreamNeverDrained {
    public static void main(String[] args) throws Exception {
        Process tool = new ProcessBuilder("sh", "-c", "seq 200000 >&2; echo done").start();
        System.out.println("READY");
        System.out.write(tool.getInputStream().readAllBytes()); // FAULT
        System.err.write(tool.getErrorStream().readAllBytes());
    }
}
