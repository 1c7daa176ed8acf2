// Stands in for the threads of a GPU's libraries. It is built under each library's name, since
// that is what scull knows their code by.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// CUDA spins like this while the host waits for a kernel, and so does NCCL's proxy while a
// collective is pending.
void *spin(void *unused) {
    static volatile int is_done;
    while (!is_done) {}
    return unused;
}

// ROCm keeps a thread asleep in an ioctl on /dev/kfd. This is an ioctl that sleeps on any machine.
void *await_events(void *unused) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {1, &allow};
    struct seccomp_notif event = {0};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    _exit(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &event));
}
