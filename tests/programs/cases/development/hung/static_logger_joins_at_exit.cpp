// After main returns, a static logger joins its thread, which nobody told to stop.
// Run: $PROGRAM
// State: stuck
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <thread>

static struct Logger {
    std::mutex guard;
    std::condition_variable changed;
    bool closing = false;
    std::thread writer{[this] {
        std::unique_lock<std::mutex> lock(guard);
        changed.wait(lock, [this] { return closing; });
    }};
    ~Logger() { writer.join(); } // FAULT
} logger;

int main() { std::cout << "READY" << std::endl; }
