// A solver waits for a result that is lost, but a watchdog thread will cancel the wait in an hour.
// Run: time $PROGRAM
// State: idle
#include <chrono>
#include <condition_variable>
#include <iostream>
#include <mutex>
#include <thread>

int main() {
    std::mutex mutex;
    std::condition_variable changed;
    bool cancelled = false;
    std::thread watchdog([&] {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::hours(1);
        while (std::chrono::steady_clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::seconds(30));
        std::lock_guard<std::mutex> guard(mutex);
        cancelled = true;
        changed.notify_all();
    });
    std::unique_lock<std::mutex> lock(mutex);
    std::cout << "READY" << std::endl;
    changed.wait(lock, [&] { return cancelled; });
    std::cout << "The subproblem was cancelled, so the best bound so far stands.\n";
    watchdog.join();
}
