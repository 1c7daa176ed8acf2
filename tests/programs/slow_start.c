// A SPANK plugin that keeps a step's first task as root for a while, as one that sets up a container does.
// Build: cc -shared -fPIC slow_start.c
#include <slurm/spank.h>
#include <stdint.h>
#include <unistd.h>

SPANK_PLUGIN(slow_start, 1)

int slurm_spank_task_init_privileged(spank_t spank, int count, char **arguments) {
    uint32_t step, task;
    spank_get_item(spank, S_JOB_STEPID, &step);
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task);
    if (step == 0 && task == 0) sleep(8);
    return ESPANK_SUCCESS;
}
