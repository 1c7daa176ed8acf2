"""Finds the cases, and reads their headers. tests/programs/cases/README.md gives the format."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from harness import REPOSITORY

PROGRAMS = REPOSITORY / "tests/programs"
CASES = PROGRAMS / "cases"
GPU_SET = "gpu"
# These run only when they are named, and their cases take turns.
LARGE_SETS = ("sites", GPU_SET)
SETS = ("development", "first-sight", *LARGE_SETS)
STATES = {"progressing", "stuck", "idle", "blocked", "unknown"}
KEYS = {"Run", "State", "Suspect", "Outside", "Then", "Ready", "Program", "Source"}
COMMENT = re.compile(r"(?:#|//|!) ?(.*)")


@dataclass(frozen=True)
class Case:
    file: Path
    script: str
    states: tuple[str, ...]
    suspect: int | None
    outside: str | None
    then: str | None
    ready: str
    program: Path
    fault_lines: tuple[int, ...]

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def set(self) -> str:
        return self.file.parents[1].name

    @property
    def full_name(self) -> str:
        return f"{self.set}/{self.file.parent.name}/{self.name}"

    @property
    def is_hung(self) -> bool:
        return self.file.parent.name == "hung"

    @property
    def is_closed(self) -> bool:
        """Whether it is a hang that scull should stop. No other case may be called stuck."""
        return "stuck" in self.states

    @property
    def has_python_line(self) -> bool:
        return self.is_closed and self.file.suffix == ".py" and bool(self.fault_lines)

    @property
    def likely_spins(self) -> bool:
        return "MPI" in self.script or "progressing" in self.states

    @property
    def expectation(self) -> str:
        suspect = "" if self.suspect is None else f", rank {self.suspect}"
        return " or ".join(self.states) + suspect


def header(lines: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    key = None
    for comment in takewhile(bool, map(COMMENT.match, lines)):
        text = comment[1] if comment else ""
        if key and text.startswith(" "):
            values[key] += " " + text.strip()
        elif keyed := re.fullmatch(r"([A-Z][a-z]+): (.*)", text):
            key = keyed[1]
            values[key] = keyed[2]
        else:
            key = None
    return values


def read_case(file: Path) -> Case:
    text = file.read_text()
    lines = text.splitlines()
    values = header(lines)
    if unknown := values.keys() - KEYS:
        raise SystemExit(f"{file}: {min(unknown)} is not one of {', '.join(sorted(KEYS))}")
    if "Run" not in values and file.suffix != ".sh":
        raise SystemExit(f"{file}: the header has no Run")
    states = tuple(values.get("State", "").split(" or "))
    if not set(states) <= STATES:
        raise SystemExit(f"{file}: State must be from {', '.join(sorted(STATES))}")
    if "stuck" in states and file.parent.name == "healthy":
        raise SystemExit(f"{file}: a healthy program's State can't be stuck")
    if not values.get("Suspect", "0").isdecimal():
        raise SystemExit(f"{file}: Suspect must be a rank's number")
    return Case(
        file=file,
        script=values.get("Run", text),
        states=states,
        suspect=int(values["Suspect"]) if "Suspect" in values else None,
        outside=values.get("Outside"),
        then=values.get("Then"),
        ready=values.get("Ready", "READY"),
        program=PROGRAMS / values["Program"] if "Program" in values else file,
        fault_lines=tuple(n for n, line in enumerate(lines, 1) if re.search(r"\bFAULT\b", line)),
    )


def all_cases() -> list[Case]:
    folders = [CASES / name / kind for name in SETS for kind in ("hung", "healthy")]
    cases: dict[str, Case] = {}
    for file in (file for folder in folders for file in sorted(folder.glob("[!.]*.*"))):
        if file.stem in cases:
            raise SystemExit(f"{file}: {cases[file.stem].file} has the same name")
        cases[file.stem] = read_case(file)
    return list(cases.values())
