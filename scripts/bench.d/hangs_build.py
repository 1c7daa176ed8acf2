"""Compiles the cases that need it, and keeps the results under target/."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hangs_cases import PROGRAMS, Case
from harness import REPOSITORY, output_of

BUILT = REPOSITORY / "target/hang-cases"
ONLY_COMPILER = {".java": "javac", ".cu": "nvcc"}
# Without MPI, and with it.
COMPILERS = {".c": ("cc", "mpicc"), ".cpp": ("c++", "mpicxx"), ".f90": ("gfortran", "mpif90")}


def compiler_of(case: Case) -> str | None:
    if case.program.suffix in ONLY_COMPILER:
        return ONLY_COMPILER[case.program.suffix]
    if case.program.suffix not in COMPILERS:
        return None
    plain, wrapper = COMPILERS[case.program.suffix]
    if "$MPICH" in case.script:
        return f"{wrapper}.mpich"
    return f"{wrapper}.openmpi" if "$OPENMPI" in case.script else plain


def program_of(case: Case) -> Path:
    """An executable, a folder of Java classes, or else the source."""
    compiler = compiler_of(case)
    if compiler is None:
        return case.program
    return BUILT / compiler / case.program.relative_to(PROGRAMS).with_suffix("")


def compile_if_stale(case: Case) -> None:
    compiler, source, program = compiler_of(case), case.program, program_of(case)
    if compiler is None or (program.exists() and program.stat().st_mtime > source.stat().st_mtime):
        return
    program.parent.mkdir(parents=True, exist_ok=True)
    if compiler == "javac":
        output_of([compiler, "-g", "-d", program, source])
        os.utime(program)
    elif compiler == "nvcc":
        output_of([compiler, "-g", "-O2", "-arch=native", source, "-o", program])
    else:
        modules = [f"-J{program.parent}"] * (source.suffix == ".f90")
        options = ["-g", "-O2", "-pthread", "-fopenmp", "-Wl,--as-needed", *modules]
        output_of([compiler, *options, source, "-o", program, "-lm"])


def build(cases: list[Case]) -> None:
    one_for_each_program = {program_of(case): case for case in cases}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_if_stale, one_for_each_program.values()))
