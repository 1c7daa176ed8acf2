// A table's initializer waits for a task that needs the same table.
// Run: $PROGRAM
// State: stuck
#include <future>
#include <iostream>

static double scale();
static double calibrate() { return 2 * scale(); }

static double scale() {
    static double value = std::async(std::launch::async, calibrate).get(); // FAULT
    return value;
}

int main() {
    std::cout << "READY" << std::endl;
    std::cout << scale() << std::endl;
}
