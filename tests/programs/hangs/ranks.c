// An MPI program that works until the file TRIGGER exists, and then does for good what MODE says.
// With no TRIGGER it does so at once. The modes are listed at the end.
// Usage: ranks MODE [TRIGGER]
// Build: mpicc -O2 -pthread ranks.c
#include <fcntl.h>
#include <mpi.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CELLS = 100000, FAULTY_RANK = 1 };

static int rank, size;
static volatile double result;

// One step of heat flowing round a ring, of which each rank has a part.
static void step(void) {
    static double heat[CELLS + 2];
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Sendrecv(&heat[CELLS], 1, MPI_DOUBLE, right, 0, &heat[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double mine = 0, total;
    for (int i = 1; i <= CELLS; i++) {
        heat[i] = (heat[i - 1] + heat[i] + heat[i + 1]) / 3 + i % 7;
        mine += heat[i];
    }
    MPI_Allreduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    result = total;
}

static void work_until(const char *trigger) {
    for (int is_triggered = 0; !is_triggered;) {
        step();
        is_triggered = rank == 0 && access(trigger, F_OK) == 0;
        MPI_Bcast(&is_triggered, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

// Hangs

static void mismatch(void) {
    int one = 1, sum;
    if (rank == FAULTY_RANK) MPI_Barrier(MPI_COMM_WORLD);
    else MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void receive(void) {
    int message;
    MPI_Recv(&message, 1, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void poll_request(void) {
    int message, is_done = 0;
    MPI_Request request;
    MPI_Irecv(&message, 1, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD, &request);
    while (!is_done) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
}

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t each_holds_one;

static void *lock_backwards(void *unused) {
    pthread_mutex_lock(&second);
    pthread_barrier_wait(&each_holds_one);
    pthread_mutex_lock(&first);
    return unused;
}

static void deadlock(void) {
    if (rank != FAULTY_RANK) return;
    pthread_t thread;
    pthread_barrier_init(&each_holds_one, NULL, 2);
    if (pthread_create(&thread, NULL, lock_backwards, NULL)) abort();
    pthread_mutex_lock(&first);
    pthread_barrier_wait(&each_holds_one);
    pthread_mutex_lock(&second);
}

static void spin(void) {
    static volatile int is_ready;
    if (rank != FAULTY_RANK) return;
    while (!is_ready) {}
}

static void *log_heartbeats(void *unused) {
    for (int beat = 0;; beat++) {
        printf("rank %d: heartbeat %d\n", rank, beat);
        sleep(1);
    }
    return unused;
}

static void receive_beside_heartbeat(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, log_heartbeats, NULL)) abort();
    receive();
}

// Healthy work, most of which looks like a hang in some way

static void work(void) {
    for (;;) step();
}

static void serial_phase(void) {
    if (rank != 0) return;
    double cells[64] = {1};
    for (uint64_t i = 1; i < UINT64_MAX; i++) cells[i % 64] += cells[(i - 1) % 64] / i;
    result = cells[0];
}

static void monte_carlo(void) {
    uint64_t random = rank + 1, hits = 0;
    for (uint64_t i = 0; i < UINT64_MAX; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        uint64_t x = random >> 48, y = random >> 32 & 0xffff;
        hits += x * x + y * y < 1ull << 32;
    }
    result = hits;
}

// Only floating-point registers change.
static void floating_point(void) {
    if (rank != 0) return;
    double x = size;
    while (x < 1e9) x += 1 / x;
    result = x;
}

static void ping_pong(void) {
    int peer = rank ^ 1;
    if (peer >= size) return;
    for (unsigned ball = 0;; ball++) {
        if (rank < peer) MPI_Send(&ball, 1, MPI_UNSIGNED, peer, 1, MPI_COMM_WORLD);
        MPI_Recv(&ball, 1, MPI_UNSIGNED, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank > peer) MPI_Send(&ball, 1, MPI_UNSIGNED, peer, 1, MPI_COMM_WORLD);
    }
}

static void allreduce(void) {
    int one = 1, sum;
    for (;;) MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void wait_on_clock(void) {
    double until = MPI_Wtime() + 24 * 3600;
    while (MPI_Wtime() < until) {}
}

static void write_slowly(void) {
    static char block[4096];
    if (rank != 0) return;
    int file = open("results.dat", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    while (write(file, block, sizeof block) > 0) sleep(1);
    abort();
}

// A little work between short sleeps, all in registers.
static void work_lightly(void) {
    if (rank != 0) return;
    for (uint64_t random = size; random; usleep(10000))
        for (int i = 0; i < 100000; i++) random = random * 6364136223846793005u + 1;
}

// The same bytes again and again, from a peer that takes no part.
static void get(void) {
    enum { BYTES = 16 << 20 };
    static char copy[BYTES];
    char *exposed;
    MPI_Win window;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    if (rank != 0) return;
    MPI_Win_lock_all(0, window);
    for (;; MPI_Win_flush(1, window)) MPI_Get(copy, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, window);
}

// The same eight bytes again and again, to a peer that takes no part.
static void put(void) {
    static const double value = 1;
    double *exposed;
    MPI_Win window;
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    if (rank != 0) return;
    MPI_Win_lock_all(0, window);
    for (;; MPI_Win_flush(1, window)) MPI_Put(&value, 1, MPI_DOUBLE, 1, 0, 1, MPI_DOUBLE, window);
}

// On a slow link, each rank stays in one call for a long time.
static void broadcast_much(void) {
    static char zeros[16 << 20];
    for (;;) MPI_Bcast(zeros, sizeof zeros, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void serve(void) {
    if (rank != 0) return;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (struct sockaddr *)&address, sizeof address) || listen(server, 1)) abort();
    for (;;) close(accept(server, NULL, NULL));
}

// A rank that has no part in a mode returns from it, and waits in a barrier.
static const struct mode {
    const char *name;
    void (*run)(void);
} modes[] = {
    {"mismatch", mismatch},
    {"recv", receive},
    {"poll", poll_request},
    {"lock", deadlock},
    {"spin", spin},
    {"heartbeat", receive_beside_heartbeat},
    {"work", work},
    {"serial", serial_phase},
    {"montecarlo", monte_carlo},
    {"float", floating_point},
    {"pingpong", ping_pong},
    {"allreduce", allreduce},
    {"wtime", wait_on_clock},
    {"writer", write_slowly},
    {"light", work_lightly},
    {"get", get},
    {"put", put},
    {"large", broadcast_much},
    {"server", serve},
    {NULL, NULL},
};

int main(int argc, char **argv) {
    const struct mode *mode = modes;
    while (mode->name && (argc < 2 || strcmp(mode->name, argv[1]))) mode++;
    if (!mode->name) {
        fputs("usage: ranks MODE [TRIGGER]\nmodes:", stderr);
        for (mode = modes; mode->name; mode++) fprintf(stderr, " %s", mode->name);
        fputs("\n", stderr);
        return 2;
    }
    int threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    static char line[BUFSIZ];
    setvbuf(stdout, line, _IOLBF, sizeof line);
    step();
    printf("rank %d is pid %d\n", rank, getpid());
    if (argc > 2) work_until(argv[2]);
    printf("rank %d begins %s\n", rank, mode->name);
    mode->run();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
