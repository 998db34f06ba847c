// The fabric as SVG. Each half of a line shows what leaves the box at its end.
import { html, svg } from "./dom.js";
import { halves, layOut } from "./layout.js";
import { addressOf, here, refKey } from "./place.js";
import { stepOf } from "./scales.js";

const MOST_LABELS = 4;
const CROWD = 30;

export function drawMap(map, detail, scale, room) {
  const layout = layOut(map, room);
  const lanes = new Set(detail?.lanes);
  const boxes = new Set(detail?.boxes);
  const chosen = refKey(here().ref);
  const layers = (bundle) => bundle.ends.map((end) => map.boxes[end].tier).sort().join();
  const between = Map.groupBy(map.bundles, layers);
  const bundles = map.bundles.map((bundle, n) => {
    const marks = [lanes.has(2 * n), lanes.has(2 * n + 1)];
    const isCrowded = between.get(layers(bundle)).length > CROWD;
    return drawBundle(map, bundle, layout, scale, { marks, isCrowded, isPath: lanes.size <= CROWD });
  });
  // What is chosen, and then what is worst, lies on top.
  bundles.sort((a, b) => a.height - b.height);
  const labels = bundles.map((drawn) => drawn.label).filter(Boolean);
  const { width, height } = layout;
  return svg(
    "svg",
    { width, height, role: "group", "aria-label": "Map: the arrow keys move between nodes", class: boxes.size && "choosing" },
    svg("g", {}, layout.sites.map((site) => drawSite(site, map.out_of_touch.includes(site.name)))),
    svg("g", {}, layout.layers.map(({ y, name }) => svg("text", { class: "layer", x: 10, y }, name))),
    svg("g", {}, bundles.map((drawn) => drawn.line)),
    svg("g", {}, labels.length <= MOST_LABELS && labels),
    svg("g", {}, map.boxes.map((box, n) => drawBox(box, layout.spots[n], n, boxes.has(n), refKey(box.ref) === chosen))),
    svg("g", {}, bundles.map((drawn) => drawn.badge)),
  );
}

function drawSite({ name, x, y, width, bottom }, isSilent) {
  return [
    svg("rect", { class: classes({ site: true, silent: isSilent }), x, y, width, height: bottom - y, rx: 10 }),
    name && svg("text", { class: "site-name", x: x + 12, y: bottom - 14 }, `site ${name}${isSilent ? ": out of touch" : ""}`),
  ];
}

function drawBundle(map, bundle, layout, scale, { marks, isCrowded, isPath }) {
  const { middle, sides } = halves(...bundle.ends.map((end) => layout.spots[end]), layout.pitch);
  const paths = sides.map((side) => side.path);
  const names = bundle.ends.map((end) => map.boxes[end].label);
  const values = bundle[scale.reading];
  const said = [
    bundle.links > 1 && `${bundle.links} links, of which the worst:`,
    ...values.map((v, n) => `${names[n]} → ${names[1 - n]}: ${scale.reading} ${v === null ? "not measured" : scale.say(v)}`),
    bundle.down && `${bundle.down} down`,
    bundle.dark && `${bundle.dark} spare and dark`,
    bundle.quarantined && `${bundle.quarantined} quarantined`,
    bundle.drained && `${bundle.drained} drained`,
  ].filter(Boolean).join("\n");
  const isOut = bundle.down + bundle.quarantined + bundle.drained + bundle.dark === bundle.links;
  const isMarked = marks.includes(true);
  const link = { href: addressOf(bundle.ref), tabindex: -1 };
  const line = svg(
    "a",
    { ...link, class: classes({ bundle: true, marked: isMarked, path: isMarked && isPath, out: isOut, crowded: isCrowded }) },
    svg("title", {}, said),
    svg("path", { class: "reach", d: paths.join("") }),
    paths.map((d, n) => {
      // A one-way path is drawn whole in its own direction's colour.
      const lane = marks[1 - n] && !marks[n] ? 1 - n : n;
      return svg("path", { class: `lane ${stepOf(scale, values[lane])}`, d });
    }),
    isPath && marks[0] !== marks[1] && drawArrow(middle, sides[marks.indexOf(true)].angle),
  );
  const kind = badgeOf(bundle);
  const { x, y } = sides[bundle.losing[1] > bundle.losing[0] ? 1 : 0].mark;
  const badge = kind && svg("a", link, svg("title", {}, said), drawBadge(kind, x, y));
  const label = bundle.label && svg("text", { class: "capacity", x: middle.x, y: middle.y - 13 }, bundle.label);
  const steps = values.map((value) => scale.steps.findIndex(([step]) => step === stepOf(scale, value)));
  return { line, badge, label, height: Math.max(...steps) + (isMarked ? scale.steps.length + 1 : 0) };
}

function classes(wanted) {
  return Object.keys(wanted).filter((name) => wanted[name]).join(" ");
}

function drawArrow({ x, y }, angle) {
  return svg("path", { class: "arrow", d: "M-4 -5L6 0L-4 5Z", transform: `translate(${x} ${y}) rotate(${angle})` });
}

const GLYPHS = { down: "M-3 -3L3 3M3 -3L-3 3", lossy: "M0 -4V0.5M0 3.8V4", quarantined: "M-3.5 0H3.5", drained: "M-2 -3V3M2 -3V3" };

// A badge tells what is so now. Loss that has ended shows only in the colour.
function badgeOf(bundle) {
  const counts = { ...bundle, lossy: bundle.losing.some(Boolean) };
  return Object.keys(GLYPHS).find((kind) => counts[kind]);
}

function drawBadge(kind, x, y) {
  const where = { class: `badge ${kind}`, transform: `translate(${x} ${y})` };
  return svg("g", where, svg("circle", { r: 8 }), svg("path", { d: GLYPHS[kind] }));
}

// Names differ at their end, unless that is a domain.
function shortened(name, letters) {
  if (name.length <= letters) return name;
  const first = name.replace(/(?<=.)\.[a-z].*/i, "");
  return first.length <= letters ? first : `…${first.slice(1 - letters)}`;
}

function drawBox(box, spot, number, isMarked, isChosen) {
  const { x, y, length, depth, letters, isUpright } = spot;
  const hasTwoLines = box.holds && !isUpright;
  const name = [box.label, box.holds || box.role, box.tone].filter(Boolean).join(", ");
  const opens = box.opens === null ? null : addressOf({ open: box.opens });
  const outline = { x: -length / 2, y: -depth / 2, width: length, height: depth, rx: 5 };
  return svg(
    "a",
    {
      href: addressOf(box.ref),
      class: classes({ box: true, [box.tone]: box.tone, marked: isMarked }),
      tabindex: number ? -1 : 0,
      transform: `translate(${x} ${y}) rotate(${isUpright ? -90 : 0})`,
      "aria-label": name,
      "aria-current": isChosen && "true",
      "data-opens": opens,
    },
    svg("title", {}, opens ? `${name}\nDouble-click to unfold` : name),
    opens && svg("rect", { ...outline, transform: `translate(3 ${isUpright ? 3 : -3})` }),
    svg("rect", outline),
    svg("text", { y: hasTwoLines ? -7 : 0 }, shortened(box.label, letters)),
    hasTwoLines && svg("text", { class: "holds", y: 8 }, box.holds.length > letters ? `× ${box.holds.split(" ")[0]}` : box.holds),
  );
}

export function drawLegend(scale, map) {
  const key = (mark, label) => html("span", {}, svg("svg", { width: 20, height: 18, "aria-hidden": "true" }, mark), label);
  const stroke = (step) => svg("path", { class: `lane ${step}`, d: "M1 9H19" });
  const has = (test) => map.bundles.some(test);
  return [
    html("strong", {}, scale.title),
    scale.steps.map(([step, , label]) => key(stroke(step), label)),
    has((bundle) => bundle[scale.reading].includes(null)) && key(stroke("unknown"), "not measured"),
    Object.keys(GLYPHS).map((kind) => has((bundle) => badgeOf(bundle) === kind) && key(drawBadge(kind, 10, 9), kind === "lossy" ? "losing packets" : kind)),
    html("span", { class: "aside" }, "Each half of a line: what leaves that end"),
  ];
}

// The nearest box in that direction, where straight ahead counts as nearer.
export function neighbour(box, [dx, dy]) {
  const centre = (element) => {
    const { e, f } = element.transform.baseVal[0].matrix;
    return { x: e, y: f };
  };
  const from = centre(box);
  const costs = [...box.parentNode.children].map((other) => {
    const [x, y] = [centre(other).x - from.x, centre(other).y - from.y];
    const isAhead = x * dx + y * dy > 0 && (dy || !y);
    return { other, cost: isAhead ? 100 * Math.abs(y) + Math.abs(x) : Infinity };
  });
  const best = costs.reduce((a, b) => (b.cost < a.cost ? b : a));
  return best.cost < Infinity ? best.other : box;
}
