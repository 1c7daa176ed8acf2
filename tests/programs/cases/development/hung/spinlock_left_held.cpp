// A thread returns early with a spinlock held, and the main thread yields and tries for ever.
// Run: $PROGRAM
// State: stuck
#include <atomic>
#include <iostream>
#include <thread>

static std::atomic_flag is_held = ATOMIC_FLAG_INIT;

static void insert(int key) {
    while (is_held.test_and_set()) std::this_thread::yield();
    if (key < 0) return; // FAULT
    is_held.clear();
}

int main() {
    std::thread(insert, -1).join();
    std::cout << "READY" << std::endl;
    insert(1);
}
