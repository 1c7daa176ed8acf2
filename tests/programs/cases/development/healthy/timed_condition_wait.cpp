// It waits on a condition for up to an hour, and then goes on without it.
// Run: $PROGRAM
// State: idle
#include <chrono>
#include <condition_variable>
#include <iostream>
#include <mutex>

int main() {
    std::mutex mutex;
    std::condition_variable changed;
    std::unique_lock lock(mutex);
    std::cout << "READY" << std::endl;
    changed.wait_for(lock, std::chrono::hours(1), [] { return false; });
}
