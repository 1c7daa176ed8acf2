// The main thread waits for a lock for as long as its holder searches for a hash.
// Run: $PROGRAM
// State: progressing
#include <cstdint>
#include <iostream>
#include <mutex>
#include <thread>

int main() {
    std::mutex mutex;
    std::uint64_t found = 1;
    std::thread search([&] {
        std::lock_guard lock(mutex);
        std::cout << "READY" << std::endl;
        do {
            found ^= found << 13;
            found ^= found >> 7;
            found ^= found << 17;
        } while (found >> 4 != 0x123456789abcdef);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    mutex.lock();
    std::cout << found << '\n';
    search.join();
}
