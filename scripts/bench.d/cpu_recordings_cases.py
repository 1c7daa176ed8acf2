"""Every case: a program, and the fault or the healthy phase that follows its ordinary work."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from cpu_recordings_programs import Program

FAULTY_RANK = 1
FAULTS = {"frozen", "dead", "mismatch", "recv", "poll", "lock", "spin", "heartbeat"}


class Action(Enum):
    """What is done to the job from outside."""

    TRIGGER = auto()
    STOP_RANK = auto()
    KILL_RANK = auto()
    DEBUG_RANK = auto()
    STOP_ALL = auto()


ACTIONS = {
    "frozen": Action.STOP_RANK,
    "dead": Action.KILL_RANK,
    "debugger": Action.DEBUG_RANK,
    "suspended": Action.STOP_ALL,
}


@dataclass(frozen=True)
class Case:
    phase: str
    program: Program

    @property
    def is_hang(self) -> bool:
        return self.phase in FAULTS

    @property
    def name(self) -> str:
        return f"{'hang' if self.is_hang else 'healthy'}/{self.phase}/{self.program}"

    @property
    def action(self) -> Action:
        if self.program == POOL and self.is_hang:
            return Action.TRIGGER
        return ACTIONS.get(self.phase, Action.TRIGGER)

    @property
    def mode(self) -> str:
        return self.phase if self.action is Action.TRIGGER else "work"


def tcp(program: Program) -> Program:
    return replace(program, transport="tcp")


def four(program: Program) -> Program:
    return replace(program, ranks=4)


def cases(phase: str, *programs: Program) -> list[Case]:
    return [Case(phase, program) for program in programs]


LAMMPS = Program("lammps", "openmpi", "shm")
C_OPEN, C_MPICH = Program("c", "openmpi", "shm"), Program("c", "mpich", "shm")
PY_OPEN, PY_MPICH = Program("mpi4py", "openmpi", "shm"), Program("mpi4py", "mpich", "shm")
TORCHRUN, DDP = Program("ddp", "torchrun"), Program("ddp", "direct")
OPENMP = Program("openmp", ranks=1, threads=2)
OPENMP_ACTIVE = replace(OPENMP, launcher="active")
POOL = Program("pool")
ALONE = Program("alone", ranks=1)

HANGS = [
    *cases("frozen", LAMMPS, tcp(LAMMPS), four(LAMMPS)),
    *cases("frozen", C_MPICH, tcp(C_MPICH), PY_OPEN, PY_MPICH),
    *cases("frozen", TORCHRUN, DDP, POOL),
    *cases("dead", LAMMPS, four(C_OPEN), C_MPICH, PY_OPEN),
    *cases("dead", POOL),
    *cases("mismatch", C_OPEN, tcp(C_OPEN), C_MPICH, PY_OPEN, PY_MPICH),
    *cases("mismatch", four(C_OPEN), four(C_MPICH)),
    *cases("mismatch", TORCHRUN, DDP),
    *cases("recv", C_OPEN, tcp(C_OPEN), C_MPICH, tcp(C_MPICH), PY_OPEN),
    *cases("poll", C_OPEN, tcp(C_OPEN), C_MPICH, PY_OPEN, PY_MPICH),
    *cases("lock", C_OPEN, four(C_MPICH), PY_OPEN),
    *cases("lock", DDP),
    *cases("lock", OPENMP, POOL),
    *cases("lock", OPENMP_ACTIVE),
    *cases("spin", C_OPEN, four(tcp(C_OPEN)), C_MPICH, PY_MPICH),
    *cases("spin", TORCHRUN, POOL),
    *cases("spin", OPENMP, ALONE),
    *cases("heartbeat", C_OPEN, C_MPICH, PY_OPEN, OPENMP),
    *cases("heartbeat", DDP, POOL),
]

HEALTHY = [
    *cases("work", LAMMPS, tcp(LAMMPS), four(LAMMPS), C_OPEN, C_MPICH, PY_OPEN, PY_MPICH),
    *cases("work", TORCHRUN, DDP, OPENMP, OPENMP_ACTIVE, POOL),
    *cases("serial", C_OPEN, C_MPICH, PY_OPEN),
    *cases("montecarlo", C_OPEN, ALONE),
    *cases("float", C_MPICH, ALONE),
    *cases("pingpong", C_OPEN, tcp(C_OPEN), C_MPICH, tcp(C_MPICH)),
    *cases("allreduce", C_OPEN, tcp(C_OPEN), C_MPICH),
    *cases("wtime", C_OPEN, C_MPICH),
    *cases("writer", C_OPEN, ALONE),
    *cases("light", C_OPEN),
    *cases("get", C_OPEN),
    *cases("server", C_OPEN, ALONE),
    *cases("debugger", C_OPEN, C_MPICH),
    *cases("suspended", LAMMPS, C_MPICH),
]

CASES = HANGS + HEALTHY
