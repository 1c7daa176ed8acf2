// Waits in the way that its argument names.
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
volatile int flag;

static inline __attribute__((always_inline)) void inlined(void) {
    pause(); // in inlined
    flag++;
}

APART void inner(void) {
    puts("ready");
    fflush(stdout);
    inlined(); // in inner
}

APART void outer(void) {
    inner(); // in outer
    flag++;
}

APART void leave_return_addresses(int depth) {
    if (depth) leave_return_addresses(depth - 1);
    flag++;
}

APART void sized_at_run_time(int size) {
    char *volatile room = alloca(size);
    inner();
    flag += room[0];
}

APART void clobbers(void) {
    __asm__ volatile("mov $1, %%rbx; mov $2, %%r12; mov $3, %%r15" ::: "rbx", "r12", "r15");
    inner();
    flag++;
}

APART void holds(void) {
    register long first __asm__("rbx") = 0x1111, second __asm__("r12") = 0x2222, third __asm__("r15") = 0x3333;
    __asm__ volatile("" : "+r"(first), "+r"(second), "+r"(third));
    clobbers();
    __asm__ volatile("" ::"r"(first), "r"(second), "r"(third));
}

APART void handler(int number) {
    inner();
    flag += number;
}

APART void recurses(int depth) {
    if (depth) recurses(depth - 1);
    else inner();
    flag++;
}

APART void generates(void) {
    // push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(inner);
    flag++;
}

APART void reads_clock(void) {
    puts("ready");
    fflush(stdout);
    for (struct timespec now;;) clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    if (!strcmp(way, "plain")) outer();
    if (!strcmp(way, "alloca")) leave_return_addresses(20), sized_at_run_time(1024);
    if (!strcmp(way, "registers")) holds();
    if (!strcmp(way, "signal")) signal(SIGUSR1, handler), raise(SIGUSR1);
    if (!strcmp(way, "deep")) recurses(500);
    if (!strcmp(way, "generated")) generates();
    if (!strcmp(way, "clock")) reads_clock();
    return flag;
}
