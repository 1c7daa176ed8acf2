// Each of two tasks needs the other's result.
// Run: $PROGRAM
// State: stuck
#include <future>
#include <iostream>

int main() {
    std::promise<double> pressure, velocity;
    auto fluid = std::async(std::launch::async, [&] {
        pressure.set_value(velocity.get_future().get() * 2); // FAULT
    });
    auto solid = std::async(std::launch::async, [&] {
        velocity.set_value(pressure.get_future().get() / 2); // FAULT
    });
    std::cout << "READY" << std::endl;
    fluid.get();
}
