// One thread yields at the team's barrier, while the other sums a very long series.
// Run: $PROGRAM
// State: progressing
#include <atomic>
#include <cmath>
#include <future>
#include <iostream>
#include <thread>

static std::atomic<int> arrivals;

static double sum_terms(long terms) {
    double sum = 0;
    for (long term = 1; term <= terms; term++) sum += std::sin(term) / term;
    arrivals++;
    while (arrivals < 2) std::this_thread::yield();
    return sum;
}

int main() {
    auto first = std::async(std::launch::async, sum_terms, 1000);
    auto second = std::async(std::launch::async, sum_terms, 1000000000000);
    std::cout << "READY" << std::endl;
    std::cout << first.get() + second.get() << '\n';
}
