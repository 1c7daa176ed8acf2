// The charts and tables under the headline.

function drawCurves() {
  const draw = (curve) => {
    const points = (title) => curve.points.map((it) => [it.threshold, it[title.toLowerCase()], it[title.toLowerCase()]]);
    const highest = (title) => Math.max(...points(title).map((it) => it[1]));
    const from = Math.floor(curve.points[0].threshold * 10 + 1e-6) / 10;
    const [acting, notifying] = [true, false].map((acts) => curve.levels.filter(([, at]) => (at !== null) === acts));
    const levelsAt = (at) => acting.filter((it) => it[1] === at).map((it) => it[0]).join(", ");
    const marks = [...new Set(acting.map((it) => it[1]))].sort((a, b) => a - b).map((at) => [at, levelsAt(at)]);
    // At a low threshold denied dwarfs saved, and would flatten it just where the levels are.
    const whole = Math.max(1.2 * highest("Saved"), highest("Denied"));
    const height = marks.length > 0 ? Math.min(whole, 2 * highest("Saved") || Infinity) : whole;
    const row = (it) => [it.threshold.toFixed(2), levelsAt(it.threshold), ...FIGURES.map((title) => figure(it[title.toLowerCase()], undefined, curve.estimated))];
    return [
      quiet(`${curve.title}, in ${data.curveUnit}, whatever the filters. ${curve.note}`),
      chart({
        label: "Hours saved, lost and denied at each threshold",
        series: FIGURES.map((name) => ({ name, points: points(name), estimated: curve.estimated })),
        height, from, to: 1, marks,
        ticks: Array.from({ length: Math.round(11 - 10 * from) }, (_, n) => [(10 * from + n) / 10, ((10 * from + n) / 10).toFixed(1)]),
      }),
      keys(...FIGURES),
      height < whole && quiet(`At low thresholds denied runs off the top, to ${number(highest("Denied"))}.`),
      notifying.length > 0 && quiet(`With no threshold, and so only notifying: ${notifying.map((it) => it[0]).join(", ")}.`),
      html("details", {}, html("summary", { class: "quiet" }, "As a table"),
        table(["Threshold", "Level", ">Saved", ">Lost", ">Denied"], curve.points.map(row))),
    ];
  };
  show("#curves > div", data.curves.length ? data.curves.map(draw) : quiet("There is no curve: no model was fitted, or no job that one flagged has run to its end."));
}

function drawOverTime() {
  const byPeriod = sumsBy(scenario().cells, 0);
  if (byPeriod.size === 0) return show("#over-time > div", quiet("No stops."));
  const [sums, totals] = [nothing(), [[view.from, ofStops(nothing()).bounds]]];
  for (let period = view.from; period <= view.to; period++) {
    totals.push([period + 1, ofStops(add(sums, byPeriod.get(period) ?? [])).bounds]);
  }
  const series = FIGURES.map((name, n) => ({ name, estimated: isEstimated(), points: totals.map(([at, bounds]) => [at, ...bounds[n]]) }));
  const middle = Math.ceil((view.from + view.to) / 2);
  const ticks = [[view.from, data.periods[view.from][0]], [view.to + 1, data.periods[view.to][1]]];
  if (view.to - view.from > 2) ticks.push([middle, data.periods[middle][0]]);
  const height = Math.max(...totals.flatMap((it) => it[1].flat()).filter(Number.isFinite));
  show("#over-time > div",
    quiet(`Running totals, in ${measure().name}.`, ofStops(sums).unknown > 0 && " A band spans the least and the most."),
    chart({ label: "Running totals of saved, lost and denied", series, height, from: view.from, to: view.to + 1, ticks }),
    keys(...FIGURES));
}

function drawEarliness() {
  const { stops, early } = ofStops(total(scenario().cells));
  const row = (title, n) => [title, figure(early[n], early[n], scenario().weighted), percent(early[n] / stops), bar(early[n] / stops, "saved", scenario().weighted)];
  const last = early.findLastIndex((it) => it > 0);
  show("#earliness > div", stops === 0 ? quiet("No stops.") : table(["The job was stopped", ">Stops", ">Share", ""], data.earliness.slice(0, last + 1).map(row)));
}

function drawWaste() {
  const draw = (title, n) => {
    const [byOwner, stops] = [data.waste, scenario().cells].map((cells) => sumsBy(cells, n + 1));
    const rows = [...new Set([...byOwner.keys(), ...stops.keys()])]
      .map((owner) => ({ owner, ...ofJobs(byOwner.get(owner) ?? nothing()), saved: ofStops(stops.get(owner) ?? nothing()).bounds[0] }))
      .filter((it) => it.failed > 0 || it.saved[1] > 0)
      .sort((a, b) => b.failed - a.failed);
    const row = (it) => [
      [clipped(data.names[n][it.owner]), bar(it.failed / rows[0].failed, "neutral", measure().estimated)],
      figure(it.failed, it.failed, measure().estimated),
      it.ran > 0 && percent(it.failed / it.ran),
      figure(...it.saved, isEstimated()),
    ];
    return html("div", { id: `waste-by-${title.toLowerCase()}` },
      growing(rows, 8, (shown) => table([title, ">Failed", ">Share", ">Saved"], shown.map(row))));
  };
  show("#waste > div",
    quiet(`In ${measure().name}: what went to jobs that failed or stalled, its share of what each one ran, and what the stops save.`),
    html("div", { class: "thirds" }, OWNERS.map(draw)));
}

function drawTrees() {
  const leaf = ({ p_failed, failures, samples }) => html("span", { class: "leaf" },
    html("span", { class: "quiet" }, `${number(failures)} of ${number(samples)} failed in training`),
    html("b", { class: "figure estimated" }, percent(p_failed)), bar(p_failed, "denied"));
  const branch = (it) => html("div", { class: "branch", style: `margin-left: ${20 * it.depth}px` }, html("span", {}, it.condition), it.leaf && leaf(it.leaf));
  const draw = (tree, n) => html("details", { open: n === 0 && "" }, html("summary", {}, tree.title),
    html("div", { class: "branches" }, tree.branches.map(branch)));
  const trees = data.trees.filter((it) => it.branches.length > 0);
  show("#trees > div", trees.length === 0
    ? quiet("No readable tree decides here: no static model was fitted, or it is boosting.")
    : [quiet("A job follows the lines that hold for it, to its chance of failing. That differs from the share that failed in training. An array, or one user's busy day, counts as only a few jobs in it, and it is corrected by how such scores did on later jobs."), trees.map(draw)]);
}

function drawRacks() {
  if (!data.racks) return show("#racks > div", quiet("No node is on record: the history has no NodeList, and no agent has listed them."));
  const ails = ([, standing]) => standing === "weak" || standing === "outlier";
  const racks = Object.entries(data.racks.racks).map(([rack, nodes]) => ({ rack, nodes, ailing: nodes.filter(ails) }));
  racks.sort((a, b) => b.ailing.length - a.ailing.length || a.rack.localeCompare(b.rack, "en", { numeric: true }));
  const square = ([node, standing, why]) => html("span", { class: `node ${standing}`, title: `${node}: ${why || standing}` });
  const draw = ({ rack, nodes }) => html("div", { style: nodes.length > 200 && "grid-column: 1 / -1" }, clipped(rack), html("div", { class: "rack" }, nodes.map(square)));
  const ailing = racks.flatMap((it) => it.ailing.map(([node, standing, why]) => [clipped(node), clipped(it.rack), standing, why]));
  ailing.sort((a, b) => a[2].localeCompare(b[2]));
  show("#racks > div",
    quiet(data.racks.source, data.racks.guessed && " Nodes with no known rack are grouped by name; set nodes.cabinet_pattern or slurm.node_group_pattern."),
    keys("Sound", "Unknown", "Weak", "Outlier"),
    growing(racks, 30, (shown) => html("div", { class: "racks" }, shown.map(draw))),
    ailing.length > 0 && growing(ailing, 8, (shown) => table(["Node", "Rack", "Standing", "Why"], shown)));
}
