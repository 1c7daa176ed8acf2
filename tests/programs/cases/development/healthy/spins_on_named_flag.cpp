// It spins on a flag in a file that another program may map and set at any time.
// Run: $PROGRAM
// State: idle
#include <atomic>
#include <fcntl.h>
#include <iostream>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

int main() {
    int file = open("steering", O_CREAT | O_RDWR, 0600);
    if (ftruncate(file, sizeof(int))) return 1;
    void *memory = mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    auto *may_go_on = static_cast<std::atomic<int> *>(memory);
    std::cout << "READY" << std::endl;
    while (!*may_go_on) std::this_thread::yield();
}
