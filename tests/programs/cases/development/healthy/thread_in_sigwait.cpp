// The main thread waits on a condition, which another thread sets when a signal comes.
// Run: $PROGRAM
// State: idle
#include <csignal>
#include <future>
#include <iostream>
#include <thread>

int main() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    auto received = std::async(std::launch::async, [&] {
        int number;
        sigwait(&signals, &number);
        return number;
    });
    std::cout << "READY" << std::endl;
    std::cout << received.get() << '\n';
}
