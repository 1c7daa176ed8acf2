// One thread of a team throws and leaves, and the other yields at the team's barrier for ever.
// Run: $PROGRAM
// State: stuck
// Source: https://github.com/h2oai/datatable/pull/2521
#include <atomic>
#include <future>
#include <iostream>
#include <thread>
#include <vector>

static std::atomic<int> arrivals;

static double sum_columns(std::size_t columns) {
    const std::vector<double> table(columns, 1.0);
    double sum = 0;
    for (int pass = 1; pass <= 20; pass++) {
        sum += table.at(pass);
        arrivals++;
        while (arrivals < 2 * pass) std::this_thread::yield(); // FAULT
    }
    return sum;
}

int main() {
    auto first = std::async(std::launch::async, sum_columns, 30);
    auto second = std::async(std::launch::async, sum_columns, 10);
    std::cout << "READY" << std::endl;
    const double sum = first.get();
    std::cout << sum + second.get() << '\n';
}
