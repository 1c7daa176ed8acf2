// The worker signals before the main thread waits, and the wait has no condition to check.
// Run: $PROGRAM
// State: stuck
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <thread>

int main() {
    std::mutex mutex;
    std::condition_variable done;
    std::thread([&] { done.notify_one(); }).join();
    std::cout << "READY" << std::endl;
    std::unique_lock lock(mutex);
    done.wait(lock); // FAULT
}
