// The main thread gives an optional refinement 40 minutes, and then goes on without it.
// Run: $PROGRAM
// State: idle
#include <future>
#include <iostream>

int main() {
    std::promise<double> refined;
    auto result = refined.get_future();
    std::cout << "READY" << std::endl;
    bool arrived = result.wait_for(std::chrono::minutes(40)) == std::future_status::ready;
    std::cout << (arrived ? result.get() : 1.0) << std::endl;
}
