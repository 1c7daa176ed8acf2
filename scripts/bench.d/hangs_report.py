"""The results, in Markdown. Every figure counts programs."""

from collections.abc import Callable, Iterable, Sequence

from hangs_cases import SETS, Case
from hangs_trial import ERROR, Answer, Plan, Trial

Answers = dict[Case, list[Answer]]

COLUMNS = [
    "Condition",
    "Tick",
    "Closed hangs found",
    "Healthy called stuck",
    "Open hangs called stuck",
    "State as written",
    "Suspect named",
    "Python line shown",
]


def share(outcomes: Iterable[bool]) -> str:
    counted = list(outcomes)
    return f"{sum(counted)} of {len(counted)}" if counted else ""


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def is_open_hang(case: Case) -> bool:
    return case.is_hung and not case.is_closed


def cells(answers: Answers) -> list[str]:
    def always(counts: Callable[[Case], bool], is_so: Callable[[Case, Answer], bool]) -> str:
        cases = filter(counts, answers)
        return share(all(is_so(case, answer) for answer in answers[case]) for case in cases)

    def ever_stuck(counts: Callable[[Case], bool]) -> str:
        cases = filter(counts, answers)
        return share(any("stuck" in answer.states for answer in answers[case]) for case in cases)

    return [
        always(lambda case: case.is_closed, lambda _, answer: answer.state == "stuck"),
        ever_stuck(lambda case: not case.is_hung),
        ever_stuck(is_open_hang),
        always(lambda _: True, lambda case, answer: answer.state in case.states),
        always(lambda case: case.suspect is not None, lambda _, answer: answer.names_suspect),
        always(lambda case: case.has_python_line, lambda _, answer: answer.shows_line),
    ]


def answers_of(trials: Iterable[Trial], ticks_s: Sequence[int]) -> Answers:
    answers: Answers = {}
    for trial in trials:
        at_ticks = [answer for answer in trial.answers if answer.tick_s in ticks_s]
        answers.setdefault(trial.case, []).extend(at_ticks)
    return answers


def table(trials: Sequence[Trial], plan: Plan) -> str:
    rows = []
    for condition in sorted({trial.condition for trial in trials}):
        under = [trial for trial in trials if trial.condition == condition]
        for tick_s in plan.ticks_s:
            rows.append([condition, f"{tick_s} s", *cells(answers_of(under, [tick_s]))])
    if len(rows) > 1:
        rows.append(["**All**", "**All**", *cells(answers_of(trials, plan.ticks_s))])
    return markdown(COLUMNS, rows)


def baseline(trials: Sequence[Trial]) -> str:
    silences: dict[Case, list[bool]] = {}
    for trial in trials:
        silences.setdefault(trial.case, []).append(trial.wrote_nothing)
    found = share(all(silent) for case, silent in silences.items() if case.is_closed)
    stopped = share(any(silent) for case, silent in silences.items() if not case.is_hung)
    return (
        f'The rule "wrote no output in the period" finds {found or "no"} closed hangs under '
        f"every condition, and would stop {stopped or 'no'} healthy programs under at least one."
    )


def miss(case: Case, answer: Answer) -> str | None:
    if answer.state == ERROR:
        return "inspect failed"
    if not case.is_closed and "stuck" in answer.states:
        return f"CALLED STUCK ({', '.join(answer.states[:-1])})"
    if answer.state not in case.states or (case.is_closed and answer.state != "stuck"):
        return f"{answer.state}, written as {' or '.join(case.states)}"
    if case.suspect is not None and not answer.names_suspect:
        return f"rank {case.suspect} is not the one suspect"
    if case.has_python_line and not answer.shows_line:
        return f"no frame shows line {' or '.join(map(str, case.fault_lines))}"
    return None


def misses(trials: Sequence[Trial]) -> list[str]:
    """One line for each way in which a case differs from its header."""
    places: dict[tuple[str, str], list[str]] = {}
    summaries: dict[tuple[str, str], str] = {}
    for trial in trials:
        name = trial.case.full_name
        outcomes = [(miss(trial.case, each), each) for each in trial.answers]
        for what, answer in outcomes:
            if what:
                places.setdefault((name, what), []).append(f"{trial.condition} {answer.tick_s} s")
                summaries.setdefault((name, what), answer.summary)
        if trial.broken:
            places.setdefault((name, "did not run as meant"), []).append(trial.condition)
            summaries.setdefault((name, "did not run as meant"), trial.broken)
    return [
        f"- `{name}` ({', '.join(where)}): {what}. {summaries[name, what]}"
        for (name, what), where in sorted(places.items())
    ]


def report(trials: Sequence[Trial], plan: Plan, at_once: int, cores: int) -> str:
    parts = [
        f"Each program was inspected for {plan.period_s} s. Up to {at_once} ran at once on {cores} "
        "cores. A hang is found if its last state is `stuck`. Any other program is called stuck "
        "if it is so after any look."
    ]
    broken = {trial.case for trial in trials if trial.broken}
    for name in SETS:
        if ran := [each for each in trials if each.case.set == name and each.case not in broken]:
            parts += [f"## The {name} set", table(ran, plan), baseline(ran)]
    if broken:
        parts.append(f"Programs that did not run as meant, and are not counted: {len(broken)}.")
    return "\n\n".join([*parts, "## Misses", "\n".join(misses(trials)) or "None."])
