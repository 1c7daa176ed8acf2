// Line charts and heat maps.

const CHART = { width: 520, height: 270, left: 48, right: 14, top: 14, bottom: 26 };

// A round step that cuts a height into about four.
function stepFor(height) {
  const power = 10 ** Math.floor(Math.log10(height / 4));
  return [1, 2, 5, 10].map((it) => it * power).find((it) => height / it <= 5);
}

// Each series has points of [x, least, most], and whatever passes `height` runs off the top.
function chart({ label, series, height, from, to, ticks, marks = [] }) {
  const step = stepFor(height || 1);
  const top = Math.ceil((height || 1) / step) * step;
  const [floor, edge] = [CHART.height - CHART.bottom, CHART.width - CHART.right];
  const x = (value) => CHART.left + ((value - from) / (to - from || 1)) * (edge - CHART.left);
  const y = (value) => floor - Math.min(value / top, 50) * (floor - CHART.top);
  const path = (points, bound) => points.map((point) => `${x(point[0])},${y(point[bound])}`).join(" ");

  const grid = Array.from({ length: Math.round(top / step) + 1 }, (_, n) => [
    svg("line", { class: "grid", x1: CHART.left, x2: edge, y1: y(n * step), y2: y(n * step) }),
    svg("text", { x: CHART.left - 6, y: y(n * step) + 4, "text-anchor": "end" }, short(n * step)),
  ]);
  const anchor = (at) => (at === from ? "start" : at === to ? "end" : "middle");
  const axis = ticks.map(([at, text]) => svg("text", { x: x(at), y: floor + 18, "text-anchor": anchor(at) }, text));
  const lines = series.map(({ name, points, estimated }) => {
    const isRange = points.some((point) => point[1] !== point[2]);
    const dot = ([at, least]) => svg("circle", { class: "dot", cx: x(at), cy: y(least), r: 3 }, svg("title", {}, `${name}: ${number(least)}`));
    return svg("g", { class: name.toLowerCase() },
      isRange && svg("polygon", { class: "band", points: `${path(points, 2)} ${path([...points].reverse(), 1)}` }),
      svg("polyline", { class: `line ${estimated || isRange ? "estimated" : ""}`, points: path(points, 1) }),
      isRange && svg("polyline", { class: "line estimated", points: path(points, 2) }),
      points.length < 20 && points.map(dot));
  });
  const flags = marks.map(([at, text], n) => {
    const side = x(at) > CHART.width / 2 ? -1 : 1;
    return [
      svg("line", { class: "mark", x1: x(at), x2: x(at), y1: CHART.top + 16 * n, y2: floor }),
      svg("text", { class: "mark-name", x: x(at) + 5 * side, y: CHART.top + 12 + 16 * n, "text-anchor": side < 0 ? "end" : "start" }, text),
    ];
  });
  return svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": label }, grid, axis, lines, flags);
}

const SHADES = [[13, 22, 56], [38, 96, 150], [64, 176, 150], [250, 230, 90]];

function shade(letter) {
  if (letter === " ") return "#d5d9de";
  const place = ((letter.charCodeAt(0) - 97) / 25) * (SHADES.length - 1);
  const low = Math.min(Math.floor(place), SHADES.length - 2);
  return `rgb(${SHADES[low].map((it, n) => Math.round(it + (SHADES[low + 1][n] - it) * (place - low)))})`;
}

function heatMap(map, stoppedAt) {
  const columns = map.rows[0]?.[1].length ?? 0;
  const nameNode = (event) => {
    canvas.title = map.rows[Math.floor((event.offsetY / canvas.clientHeight) * map.rows.length)]?.[0] ?? "";
  };
  const canvas = html("canvas", { width: columns, height: map.rows.length, role: "img", "aria-label": `The ${map.kind[0]} of each node over time`, mousemove: nameNode });
  const pen = canvas.getContext("2d");
  map.rows.forEach(([, shades], row) => [...shades].forEach((letter, column) => {
    pen.fillStyle = shade(letter);
    pen.fillRect(column, row, 1, 1);
  }));
  const share = Math.min(Math.max((stoppedAt - map.start) / map.seconds, 0), 1);
  const nodes = map.rows.length < map.nodes ? `${map.rows.length} of ${count(map.nodes, "node")}, the quietest of each group,` : count(map.nodes, "node");
  return html("div", { class: "heat" }, canvas,
    html("span", { class: "moment", style: `left: ${100 * share}%` }),
    quiet(`${nodes} over ${span(map.seconds)}; yellow is a ${map.kind[0]} of ${number(map.highest)}${map.kind[1]}`));
}
