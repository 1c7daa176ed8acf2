// A wrapper waits for a tool, which sleeps until files should be back from tape.
// Run: java -cp $PROGRAM WrapperAwaitsStagingTool
// State: idle
public class WrapperAwaitsStagingTool {
    public static void main(String[] args) throws Exception {
        Process tool = new ProcessBuilder("sh", "-c", "sleep 2400; echo staged").start();
        System.out.println("READY");
        System.out.write(tool.getInputStream().readAllBytes());
        System.exit(tool.waitFor());
    }
}
