//! The one table of what scull knows about programs and libraries. What is missing here counts as
//! the job's own code. Its timers then open its waits, so a gap costs a detection and never a job.

use Mark::*;
use Role::*;

use crate::Frame;

/// How a part of a library is recognised.
#[derive(Debug, Clone, Copy)]
enum Mark {
    /// Processes that have one of these names, up to any dot.
    Programs(&'static [&'static str]),
    /// Machine code in a file whose name begins so.
    Files(&'static [&'static str]),
    /// Functions whose names begin so.
    Functions(&'static [&'static str]),
    /// Functions that have one of these very names.
    Exactly(&'static [&'static str]),
    /// Threads whose names begin so.
    Threads(&'static [&'static str]),
    /// In the installed Python files whose paths begin so, these functions, or all if none is named.
    Python(&'static str, &'static [&'static str]),
    /// Shared memory whose name begins so.
    Memory(&'static [&'static str]),
    /// Devices whose paths under /dev begin so.
    Devices(&'static [&'static str]),
}

/// What a part of a library means to the judge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A program that runs a script's commands.
    Shell,
    /// Another program that runs scripts.
    Interpreter,
    /// A shell's function that waits for the commands in the background.
    AwaitsBackground,
    /// A shell's function that waits for one of them, as `wait $pid` does.
    AwaitsOne,
    /// One that waits for all of them, one after another.
    AwaitsAll,
    /// A shell's function that waits for any command.
    AwaitsCommand,
    /// It starts ranks and carries their output. Its timers and traffic say nothing.
    Launcher,
    /// A launcher that reaches other nodes through Slurm.
    ReachesOtherNodes,
    /// A launcher that the ranks of other nodes connect to.
    HostsStore,
    /// It runs something on a machine that scull may not see.
    RemoteShell,
    /// A task that Slurm has yet to turn into the user's program.
    StartingTask,
    /// It watches or reports on the job, and can end none of its waits.
    Monitor,
    /// It only passes on its child's input and output.
    Wrapper,
    /// It only sleeps, for the time that it was given.
    Sleeper,
    /// It ends its child after the time that it was given.
    Deadline,
    /// It waits on behalf of whoever called it.
    Plumbing,
    /// It waits for the messages of other ranks.
    Messages,
    /// The same, but it shares its file with code that computes. It only waits while it sleeps.
    MessagesAsleep,
    /// It carries the messages of whoever calls it, to ranks or to any other program.
    Transport,
    /// A device through which RDMA reaches a process.
    Fabric,
    /// It waits for the process's other threads.
    OwnThreads,
    /// It waits for a GPU, or is a GPU's device.
    Gpu,
    /// It has a GPU wait for other ranks. It only runs on the host while such a wait is pending.
    Collectives,
    /// A call that returns at once, so that the program's own code runs between two of them.
    Polls,
    /// A call that moves or combines data, and waits for nobody.
    MovesData,
    /// A call that waits for a program outside the job.
    AwaitsOutsider,
    /// A call that waits for ranks to join, wherever they were started.
    Rendezvous,
    /// A call that starts the library.
    Starts,
    /// The call that a rank makes when it has nothing more to say.
    Finishes,
    /// A function that reads the clock, or memory that a library notes the time in.
    Clock,
    /// A function that looks for a file.
    LooksForFile,
    /// A system call that asks nothing of the world outside the process.
    Yields,
    /// A thread that a library keeps for its own ends. It ends none of the program's waits.
    Housekeeping,
    /// A server with timers of its own, which passes on what its sockets bring. Its Unix sockets
    /// are for its own use.
    Relay,
    /// The same, and its TCP sockets are too, where it has set itself up for this node alone.
    LocalCluster,
    /// Code whose threads only serve other ranks, when they wait on sockets with no Python.
    ServesRanks,
    /// A worker's wait for its next task.
    Idles,
    /// A wait in which a program may rest for good, while its children do the work.
    Parks,
    /// A function whose name is the user's word for a wait in [`Role::MessagesAsleep`].
    NamesCall,
    /// A loop that only looks and sleeps, whatever changes in its memory.
    OnlyPolls,
    /// A wait inside the job, with the words for it.
    Says(&'static str),
    /// A wait whose timeout only leads to the same wait again, or to the end of the job.
    Retries,
    /// The same, for tasks that may be running where no thread shows them.
    AwaitsTasks,
    /// The same as `Retries`, unless its caller gave it a timeout, which another process would keep.
    RetriesUntimed,
    /// A loop in Python that only looks for the messages of other ranks, and passes them on.
    PollsMessages,
    /// Shared memory or a device that a library keeps for its own use.
    Private,
}

const CONTAINER_STARTER: &str = "apptainer-starter";

/// UCX, libfabric and its providers, and the verbs and theirs.
#[rustfmt::skip]
const TRANSPORTS: Mark = Files(&[
    "libucp.", "libuct", "libucs", "libucm", "libucc", "libgasnet", "libpsm", "libcxi",
    "libfabric", "libverbs-", "librxm-fi", "libmlx", "libopx-fi", "libefa", "libtcp-fi", "libshm-fi",
    "libibverbs", "librdmacm", "librxe-", "libsiw-", "libirdma-", "libbnxt_re-", "libhfi1verbs-",
]);

#[rustfmt::skip]
const KNOWN: &[(&str, &[(Role, Mark)])] = &[
    ("the C library", &[
        (Plumbing, Files(&["libc.", "libc-", "libpthread", "librt.", "ld-", "libstdc++", "libgcc_s", "libevent", "[vdso]"])),
        (Clock, Files(&["[vdso]"])),
        (Clock, Exactly(&["time", "times", "clock", "timespec_get", "gettimeofday", "getrusage", "rdtsc"])),
        (Clock, Functions(&["clock_gettime", "__clock_gettime", "__gettimeofday", "__vdso_", "std::chrono::", "_gfortran_system_clock", "_gfortran_cpu_time", "_gfortran_date_and_time", "omp_get_wtime"])),
        (LooksForFile, Exactly(&["access", "faccessat", "stat", "stat64", "lstat", "fstatat", "fopen", "_gfortran_st_inquire"])),
        (Yields, Functions(&["sched_yield", "pthread_mutex_", "pthread_cond_signal", "pthread_cond_broadcast"])),
        (Says("waiting for a lock"), Functions(&["pthread_mutex_lock", "pthread_rwlock_"])),
        (Says("waiting for a condition"), Functions(&["pthread_cond_", "std::condition_variable::"])),
        (Says("waiting for a thread to end"), Functions(&["std::thread::join"])),
        (Says("waiting at a barrier of threads"), Functions(&["pthread_barrier_wait"])),
        (Private, Memory(&["gconv-modules.cache", "locale-archive", "[aio]"])),
        (Private, Devices(&["null", "zero", "full", "random", "urandom", "tty", "pts/", "ptmx", "console", "fuse", "cpu_dma_latency"])),
    ]),
    ("shells and their tools", &[
        (Shell, Programs(&["bash", "sh", "dash", "zsh", "ksh", "csh", "tcsh"])),
        (AwaitsBackground, Functions(&["wait_builtin"])),
        (AwaitsOne, Exactly(&["wait_for_single_pid", "wait_for_job"])),
        (AwaitsAll, Exactly(&["wait_for_background_pids"])),
        (AwaitsCommand, Functions(&["wait_for"])),
        (Interpreter, Programs(&["python", "python3", "perl"])),
        (Sleeper, Programs(&["sleep"])),
        (Deadline, Programs(&["timeout"])),
        (Wrapper, Programs(&["script"])),
        (RemoteShell, Programs(&["ssh", "rsh", "pdsh", "clush"])),
    ]),
    ("containers", &[
        (Wrapper, Programs(&[CONTAINER_STARTER, "ch-run"])),
        (Monitor, Programs(&["squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs", "gocryptfs"])),
    ]),
    ("monitors", &[
        (Monitor, Programs(&["vmstat", "iostat", "mpstat", "pidstat", "sar", "sadc", "dstat", "top", "htop", "atop", "free", "watch", "collectl", "nvidia-smi", "rocm-smi", "amd-smi", "dcgmi", "gpustat", "psrecord", "tensorboard", "scull"])),
    ]),
    ("Slurm", &[
        (Launcher, Programs(&["srun"])),
        (ReachesOtherNodes, Programs(&["srun"])),
        (StartingTask, Programs(&["slurmstepd"])),
    ]),
    ("MPI", &[
        (Messages, Files(&["libmpi.", "libmpi_", "libpmi"])),
        (Messages, Functions(&["MPI_", "PMPI_"])),
        (Polls, Functions(&["MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status", "MPI_Parrived", "MPI_Win_test", "MPI_Win_sync", "MPI_Win_flush", "MPI_Win_lock", "MPI_Win_unlock", "MPI_Fetch_and_op", "MPI_Compare_and_swap"])),
        (MovesData, Functions(&["MPI_Get", "MPI_Put", "MPI_Rget", "MPI_Rput", "MPI_Accumulate", "MPI_Raccumulate", "MPI_Pack", "MPI_Unpack", "MPI_Reduce_local", "MPI_Isend", "MPI_Irecv"])),
        (AwaitsOutsider, Functions(&["MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_join", "MPI_Comm_spawn", "MPI_Lookup_name"])),
        (Starts, Functions(&["MPI_Init"])),
        (Finishes, Functions(&["MPI_Finalize"])),
        (Clock, Functions(&["MPI_Wtime", "PMPI_Wtime"])),
    ]),
    ("Open MPI", &[
        (Launcher, Programs(&["mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "prte"])),
        (Messages, Files(&["libopen-pal", "libopen-rte", "mca_", "libmca_", "libhcoll"])),
        (Messages, Functions(&["ompi_", "opal_", "mca_"])),
        (Private, Memory(&["vader_segment", "sm_segment", "osc_sm", "osc_rdma", "open_mpi", "shared_mem_", "coll-sm-", "initial-pmix", "smseg-", "smdataseg-", "smlockseg-", "dstore_sm", "pmix-gds"])),
    ]),
    ("MPICH and its kin", &[
        (Launcher, Programs(&["hydra_pmi_proxy", "hydra_bstrap_pr", "pmi_proxy"])),
        (Messages, Files(&["libmpich", "libmpifort", "libmpicxx"])),
        (Messages, Functions(&["MPIR_", "MPID", "MPIC_"])),
        (Private, Memory(&["mpich_shar_tmp", "Intel_MPI_"])),
    ]),
    ("transports", &[
        (Messages, TRANSPORTS),
        (Transport, TRANSPORTS),
        (Fabric, Devices(&["infiniband/uverbs", "hfi1", "cxi", "kgni"])),
        (Private, Memory(&["ucx_shm_", "psm2_shm", "psm3_shm"])),
        (Private, Devices(&["infiniband/", "hfi1", "cxi", "xpmem", "knem", "kgni"])),
    ]),
    ("mpi4py", &[
        (Retries, Python("mpi4py/futures/", &["sleep"])),
        (PollsMessages, Python("mpi4py/futures/", &["client_exec", "recv"])),
    ]),
    ("OpenMP and BLAS", &[
        (OwnThreads, Files(&["libgomp", "libiomp", "libomp."])),
        (Private, Memory(&["__KMP_REGISTERED_LIB"])),
    ]),
    ("allocators", &[
        (Housekeeping, Threads(&["jemalloc_bg_thd"])),
    ]),
    ("GPUs", &[
        (Gpu, Files(&["libcuda.", "libcudart.", "libamdhip64", "libhsa-runtime64", "libhsakmt", "libdrm_amdgpu"])),
        (Gpu, Devices(&["nvidia", "kfd", "dri/", "accel"])),
        (Messages, Files(&["libnccl", "librccl"])),
        (Collectives, Files(&["libnccl", "librccl"])),
        (Collectives, Threads(&["NCCL ", "pt_nccl_"])),
        (Housekeeping, Threads(&["cuda-EvtHandlr", "cuda0", "NCCL "])),
        (Private, Memory(&["nccl-", "cuda.shm", "rocm_smi_"])),
        (Private, Devices(&["gdrdrv"])),
    ]),
    ("Python", &[
        (Plumbing, Python("threading.py", &[])),
        (Plumbing, Python("queue.py", &[])),
        (Plumbing, Python("selectors.py", &[])),
        (Plumbing, Python("multiprocessing/connection.py", &[])),
        (Plumbing, Python("multiprocessing/queues.py", &[])),
        (Plumbing, Python("multiprocessing/synchronize.py", &[])),
        (Plumbing, Python("multiprocessing/popen_", &[])),
        (Plumbing, Python("multiprocessing/process.py", &[])),
        (Plumbing, Python("concurrent/futures/_base.py", &[])),
        (Retries, Python("multiprocessing/pool.py", &["_handle_workers"])),
        (Idles, Python("multiprocessing/pool.py", &["worker"])),
        (Idles, Python("concurrent/futures/process.py", &["_process_worker"])),
        (Idles, Python("concurrent/futures/thread.py", &["_worker"])),
        (Parks, Python("threading.py", &["wait"])),
        (OnlyPolls, Python("subprocess.py", &["_wait"])),
        (OnlyPolls, Python("filelock/", &["acquire"])),
        (Says("waiting for its child to exit"), Python("subprocess.py", &["_wait"])),
        (Says("waiting for a thread to end"), Python("threading.py", &["join", "_shutdown"])),
        (Says("waiting for an event or a condition"), Python("threading.py", &["wait"])),
        (Says("waiting for a semaphore"), Python("threading.py", &["acquire"])),
        (Says("waiting on an empty queue"), Python("queue.py", &["get"])),
        (Says("waiting on a full queue"), Python("queue.py", &["put"])),
        (Says("waiting for a queue's tasks to be marked done"), Python("queue.py", &["join"])),
        (Says("waiting on an empty queue"), Python("multiprocessing/queues.py", &["get"])),
        (Says("waiting for its queue to be read"), Python("multiprocessing/queues.py", &["_finalize_join", "put"])),
        (Says("waiting for a queue's tasks to be marked done"), Python("multiprocessing/queues.py", &["join"])),
        (Says("waiting for its manager's answer"), Python("multiprocessing/managers.py", &["_callmethod"])),
        (Says("waiting for its pool's results"), Python("multiprocessing/pool.py", &["get", "next"])),
        (Says("waiting for a task's result"), Python("concurrent/futures/_base.py", &["result", "wait", "as_completed"])),
        (Says("waiting in asyncio's event loop"), Python("asyncio/base_events.py", &["run_forever"])),
        (Monitor, Python("multiprocessing/resource_tracker.py", &["main"])),
        (Housekeeping, Python("multiprocessing/resource_sharer.py", &["_serve"])),
        (Relay, Python("multiprocessing/managers.py", &["serve_forever", "accepter"])),
        (Relay, Python("multiprocessing/forkserver.py", &["main"])),
        (Private, Memory(&["sem.mp-", "pym-"])),
    ]),
    ("progress bars and trackers", &[
        (Housekeeping, Python("tqdm/_monitor.py", &["run"])),
        (Housekeeping, Python("rich/live.py", &["run"])),
        (Housekeeping, Python("tensorboard/summary/writer/event_file_writer.py", &["run"])),
        (Housekeeping, Python("tensorboardX/event_file_writer.py", &["run"])),
        (Housekeeping, Python("mlflow/system_metrics/", &["monitor"])),
        (Housekeeping, Python("sentry_sdk/", &["_thread", "_target"])),
        (Housekeeping, Python("wandb/sdk/wandb_run.py", &["_loop_check_status"])),
        (Housekeeping, Python("wandb/sdk/interface/router", &["message_loop"])),
        (Housekeeping, Python("wandb/sdk/lib/asyncio_manager.py", &["_main"])),
        (Monitor, Python("wandb/sdk/service/server.py", &["serve"])),
        (Monitor, Programs(&["wandb-core", "wandb-service", "gpu_stats"])),
    ]),
    ("joblib", &[
        (Retries, Python("joblib/parallel.py", &["_retrieve"])),
        (Says("waiting for joblib's workers"), Python("joblib/parallel.py", &["_retrieve", "retrieve"])),
        (Idles, Python("joblib/externals/loky/process_executor.py", &["_process_worker"])),
        (Retries, Python("joblib/externals/loky/process_executor.py", &["_process_worker"])),
        (Monitor, Python("joblib/externals/loky/backend/resource_tracker.py", &["main"])),
        (Private, Memory(&["sem.loky-"])),
    ]),
    ("PyTorch", &[
        (Launcher, Programs(&["torchrun", "pt_elastic"])),
        (Launcher, Python("torch/distributed/elastic/agent/server/api.py", &["_invoke_run"])),
        (HostsStore, Programs(&["torchrun", "pt_elastic"])),
        (HostsStore, Python("torch/distributed/elastic/agent/server/api.py", &["_invoke_run"])),
        (MessagesAsleep, Functions(&["c10d::", "gloo::"])),
        (Rendezvous, Functions(&["c10d::TCPStore", "c10d::FileStore", "c10d::PrefixStore", "c10d::detail::"])),
        (Housekeeping, Threads(&["pt_nccl_", "pt_tcpstore", "gloo_tcp_loop"])),
        (Retries, Python("torch/utils/data/dataloader.py", &["_try_get_data"])),
        (Says("waiting for its DataLoader's workers"), Python("torch/utils/data/dataloader.py", &["_try_get_data"])),
        (NamesCall, Python("torch/distributed/distributed_c10d.py", &[])),
        (NamesCall, Python("torch/autograd/__init__.py", &["backward"])),
        (ServesRanks, Files(&["libtorch_cpu"])),
        (OnlyPolls, Python("torch/utils/file_baton.py", &["wait"])),
        (Idles, Python("torch/utils/data/_utils/", &["_worker_loop", "do_one_step", "_pin_memory_loop"])),
        (Retries, Python("torch/utils/data/_utils/", &["_worker_loop", "do_one_step", "_pin_memory_loop"])),
        (Private, Memory(&["torch_"])),
    ]),
    ("JAX", &[
        (Housekeeping, Functions(&["stream_executor::gpu::StreamStatusMonitor::", "xla::SlowOperationAlarm::AlarmLoop"])),
    ]),
    ("Dask", &[
        (Plumbing, Python("distributed/utils.py", &["wait", "sync"])),
        (Plumbing, Python("distributed/compatibility.py", &[])),
        (RetriesUntimed, Python("distributed/lock.py", &["acquire"])),
        (RetriesUntimed, Python("distributed/queues.py", &["get", "put"])),
        (RetriesUntimed, Python("distributed/event.py", &["wait"])),
        (RetriesUntimed, Python("distributed/variable.py", &["get"])),
        (Says("waiting for a Dask lock"), Python("distributed/lock.py", &["acquire"])),
        (Says("waiting on a Dask queue"), Python("distributed/queues.py", &["get", "put"])),
        (Says("waiting for a Dask event"), Python("distributed/event.py", &["wait"])),
        (Says("waiting for a Dask variable"), Python("distributed/variable.py", &["get"])),
        (AwaitsTasks, Python("distributed/client.py", &["result", "gather", "get", "wait", "__next__"])),
        (Says("waiting for a Dask task's result"), Python("distributed/client.py", &["result", "gather", "get"])),
        (LocalCluster, Python("distributed/utils.py", &["run_loop"])),
        (LocalCluster, Python("distributed/nanny.py", &["_run"])),
        (LocalCluster, Python("distributed/cli/", &[])),
        (Idles, Python("distributed/threadpoolexecutor.py", &["_worker"])),
        (Retries, Python("distributed/threadpoolexecutor.py", &["_worker"])),
        (Housekeeping, Python("distributed/profile.py", &["_watch"])),
        (Retries, Python("distributed/nanny.py", &["watch_stop_q"])),
    ]),
    ("R", &[
        (Retries, Files(&["parallel.so"])),
        (Says("waiting for its forked workers"), Files(&["parallel.so"])),
    ]),
    ("Java", &[
        (Housekeeping, Threads(&["VM Thread", "VM Periodic Tas", "GC Thread", "G1 ", "ZDirector", "ZStat", "Reference Handl", "Finalizer", "Signal Dispatch", "Service Thread", "Monitor Deflati", "C1 CompilerThre", "C2 CompilerThre", "Sweeper thread", "Notification Th", "Common-Cleaner", "Attach Listener", "StrDedup"])),
        (Retries, Functions(&["ObjectMonitor::EnterI", "ObjectMonitor::enter"])),
        (Says("waiting to enter a synchronized block"), Functions(&["ObjectMonitor::enter"])),
        (Idles, Functions(&["JLI_Launch"])),
        (Clock, Memory(&["hsperfdata"])),
        (Private, Memory(&["modules", "classes.jsa"])),
    ]),
];

fn marks(role: Role) -> impl Iterator<Item = Mark> {
    let rows = KNOWN.iter().flat_map(|(_library, rows)| rows.iter());
    rows.filter(move |row| row.0 == role).map(|row| row.1)
}

fn begins(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

impl Role {
    pub fn has_program(self, name: &str) -> bool {
        let stem = name.split('.').next().unwrap_or(name);
        marks(self).any(|mark| matches!(mark, Programs(names) if names.contains(&stem)))
    }

    pub fn has_file(self, name: &str) -> bool {
        marks(self).any(|mark| matches!(mark, Files(prefixes) if begins(name, prefixes)))
    }

    pub fn has_function(self, name: &str) -> bool {
        marks(self).any(|mark| mark.has_function(name))
    }

    pub fn has_thread(self, name: &str) -> bool {
        marks(self).any(|mark| matches!(mark, Threads(prefixes) if begins(name, prefixes)))
    }

    pub fn has_memory(self, name: &str) -> bool {
        marks(self).any(|mark| matches!(mark, Memory(prefixes) if begins(name, prefixes)))
    }

    pub fn has_device(self, name: &str) -> bool {
        marks(self).any(|mark| matches!(mark, Devices(prefixes) if begins(name, prefixes)))
    }

    /// Whether a frame of machine code or of Python has this role.
    pub fn has_frame(self, frame: &Frame) -> bool {
        marks(self).any(|mark| mark.has_frame(frame))
    }
}

impl Mark {
    fn has_function(self, name: &str) -> bool {
        match self {
            Functions(prefixes) => begins(name, prefixes),
            Exactly(names) => names.contains(&name),
            _ => false,
        }
    }

    fn has_frame(self, frame: &Frame) -> bool {
        let function = frame.function.as_deref().unwrap_or_default();
        match (self, &frame.source) {
            (Files(prefixes), _) => begins(&frame.library, prefixes),
            (Python(path, names), Some((file, _))) if frame.is_installed => {
                // From Python 3.11 on, a method is named with its class.
                let method = function.rsplit('.').next().unwrap_or(function);
                file.starts_with(path) && (names.is_empty() || names.contains(&method))
            }
            _ => !frame.library.is_empty() && self.has_function(function),
        }
    }
}

/// The user's words for a wait in this frame, if the table has any.
pub(crate) fn words_for(frame: &Frame) -> Option<&'static str> {
    KNOWN.iter().flat_map(|(_library, rows)| rows.iter()).find_map(|&(role, mark)| match role {
        Says(words) if mark.has_frame(frame) => Some(words),
        _ => None,
    })
}

/// The name by which the table knows the program at this path. Apptainer's and Singularity's is
/// called `starter`, as users' programs are too, so it is known by its folder.
pub fn program_name(path: &str) -> &str {
    let path = path.trim_end_matches(" (deleted)");
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_runtimes =
        ["/apptainer/bin", "/singularity/bin"].iter().any(|end| folder.ends_with(end));
    if is_runtimes && ["starter", "starter-suid"].contains(&name) {
        CONTAINER_STARTER
    } else {
        name
    }
}

/// Whether a command of this name starts ranks.
pub fn is_launcher(command: &str) -> bool {
    Launcher.has_program(command)
}

/// Whether a program of this name runs a script that one of its arguments names or holds.
pub fn runs_scripts(program: &str) -> bool {
    Shell.has_program(program) || Interpreter.has_program(program)
}

/// Whether a command of this name is given a time, as `timeout` and `sleep` are.
pub fn takes_duration(command: &str) -> bool {
    Deadline.has_program(command) || Sleeper.has_program(command)
}

/// Whether a thread of this name is a library's own.
pub fn is_known_thread(name: &str) -> bool {
    Housekeeping.has_thread(name)
}
