// Three threads wait in call_once, while a fourth searches for the seed that they all need.
// Run: $PROGRAM
// State: progressing
#include <cstdint>
#include <iostream>
#include <mutex>
#include <thread>
#include <vector>

static std::once_flag built;
static std::uint64_t seed;

static void build() {
    std::uint64_t state = 88172645463325252;
    while (state >> 8) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    seed = state;
}

int main() {
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([] { std::call_once(built, build); });
    std::cout << "READY" << std::endl;
    for (auto &thread : threads)
        thread.join();
    std::cout << seed << std::endl;
}
