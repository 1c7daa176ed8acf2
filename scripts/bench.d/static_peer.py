"""Import, train and replay static in pandas and scikit-learn.

It has scull's moments, folds and models, and most of its features. It leaves out the store, the
features of nodes and batches, the taught tree and the tuning of thresholds.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

FOLDS = [0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1.0]
MOST_BOOSTED = 200_000
# About as many as scull trains on.
MOST_STEPS = 1_000_000
JOB_KINS = [["user"], ["user", "NNodes", "TimelimitRaw"], ["user", "JobName"]]
STEP_KINS = [["user"], ["user", "StepName"]]
REQUEST = ["NNodes", "AllocCPUS", "TimelimitRaw", "Partition"]

Table = Any
Places = Any


def read(path: str) -> tuple[Table, Table]:
    rows = pd.read_csv(path, sep="|", dtype={"JobID": str})
    for column in ["User", "Partition", "JobName"]:
        rows[column] = pd.factorize(rows[column])[0]
    rows["failed"] = (rows.State == "FAILED").astype(float)
    is_step = rows.JobID.str.contains(".", regex=False)
    job_row = np.maximum.accumulate(np.where(is_step, 0, rows.index))
    rows["StepName"], rows["number"] = rows.JobName, rows.index - job_row
    of_job = {"user": "User", "known": "End", "job_start": "Start"}
    for name in ["JobName", "Partition", "TimelimitRaw", "Submit"]:
        of_job[name] = name
    rows = rows.assign(**{to: rows[of].to_numpy()[job_row] for to, of in of_job.items()})
    return rows[~is_step], rows[is_step]


def past(cases: Table, ended: Table, kin: list[str]) -> dict[str, Any]:
    """What the runs of each case's kin that had ended by then say."""
    ended = ended.sort_values("known", kind="stable").reset_index(drop=True)
    group = ended.groupby(kin).ngroup()
    failed, count = ended.failed.groupby(group), group.groupby(group).cumcount() + 1
    total, state = failed.cumsum(), ended[[*kin, "known", "End", "Submit"]].copy()
    for window in [1, 10, 100, 1000, 10_000] if kin == ["user"] else [1, 3, 10, 64]:
        inside = total - total.groupby(group).shift(window, fill_value=0)
        state[f"share {window}"] = inside / count.clip(upper=window)
    for alpha in [0.5, 0.15]:
        state[f"rate {alpha}"] = failed.ewm(alpha=alpha).mean().droplevel(0)
    for name, flag in [("failure", 1), ("completion", 0)]:
        state[name] = ended.End.where(ended.failed == flag).groupby(group).ffill()
        place = count.where(ended.failed == flag).groupby(group).ffill().fillna(0)
        state[f"runs since {name}"] = count - place
    state["count"], state["ran"] = count.clip(upper=100), ended.End - ended.Start
    state["share of limit"] = state.ran / ended.TimelimitRaw
    found = pd.merge_asof(
        cases[[*kin, "now"]],
        state,
        left_on="now",
        right_on="known",
        by=kin,
        allow_exact_matches=False,
    )
    for name in ["End", "Submit", "failure", "completion"]:
        found[name] = found.now - found[name]
    return dict(found.drop(columns=[*kin, "now", "known"]).astype(np.float32).items())


class Dataset:
    def __init__(self, jobs: Table, steps: Table, moment: str) -> None:
        cases = jobs
        if moment == "step":
            draws = np.random.default_rng(0).random(steps.index.max())
            cases = steps[draws[steps.index - steps.number] < MOST_STEPS / len(steps)]
        cases = cases.assign(now=cases.Submit if moment == "submit" else cases.Start)
        cases = cases.sort_values("now", kind="stable").reset_index(drop=True)
        columns = [cases[name] for name in [*REQUEST, "number"]]
        columns += [cases.now % 86_400 // 3600, cases.now - cases.Submit]
        self.of_request = list(range(len(columns)))
        self.of_paper = self.of_request.copy()
        for ended, kins in [(jobs, JOB_KINS), (steps, STEP_KINS if moment == "step" else [])]:
            for kin in kins:
                self.of_paper += range(len(columns), len(columns) + 8) if kin == ["user"] else []
                columns += past(cases, ended, kin).values()
        order = np.argsort(cases.Submit.to_numpy(), kind="stable")
        self.rows = np.column_stack([it.to_numpy(np.float32)[order] for it in columns])
        self.failed, self.submit, self.known = (
            cases[name].to_numpy()[order] for name in ["failed", "Submit", "known"]
        )

    def before(self, place: int) -> Places:
        return np.flatnonzero(self.known < self.submit[place])

    def tree(
        self, subset: Places, features: Places = slice(None), gain: float = 0
    ) -> Callable[[Any], Any]:
        least = gain / len(subset)
        model = DecisionTreeClassifier(
            criterion="entropy", max_depth=5, min_samples_leaf=100, min_impurity_decrease=least
        ).fit(self.rows[subset][:, features], self.failed[subset])
        return lambda part: model.predict_proba(self.rows[part][:, features])[:, 1]

    def boosting(self, subset: Places) -> Callable[[Any], Any]:
        model = HistGradientBoostingClassifier(
            max_iter=300, max_depth=5, learning_rate=0.03, max_features=0.15, early_stopping=False
        ).fit(self.rows[subset[-MOST_BOOSTED:]], self.failed[subset[-MOST_BOOSTED:]])
        return lambda part: model.predict_proba(self.rows[part])[:, 1]

    def validate(self, share: float, with_boosting: bool) -> None:
        places = [int(bound * share * len(self.rows)) for bound in FOLDS]
        for first, last in zip(places, places[1:], strict=False):  # noqa: RUF007
            earlier = self.before(first)
            models = [self.tree(earlier), self.tree(earlier, gain=7)]
            models += [self.tree(earlier, it) for it in [self.of_paper, self.of_request]]
            for model in models + ([self.boosting(earlier)] if with_boosting else []):
                model(slice(first, last))


def main() -> None:
    jobs, steps = read(sys.argv[1])
    for moment in ["submit", "step", "launch"]:
        data = Dataset(jobs, steps, moment)
        data.validate(1, with_boosting=True)
        data.tree(np.arange(len(data.rows)))
    data.validate(0.8, with_boosting=False)
    data.validate(1, with_boosting=False)
    fitted_on, test = data.before(len(data.rows) * 7 // 10), slice(len(data.rows) * 4 // 5, None)
    models = [data.tree(fitted_on), data.boosting(fitted_on), data.tree(fitted_on, data.of_paper)]
    aucs = [roc_auc_score(data.failed[test], model(test)) for model in models]
    print(json.dumps({"auc": aucs[0]}))


if __name__ == "__main__":
    main()
