// Ties the address, the source of answers and the keyboard to what is drawn.
import { drawChart } from "./chart.js";
import { byId, html, show } from "./dom.js";
import { liveSource } from "./live.js";
import { drawLegend, drawMap, neighbour } from "./map.js";
import { noticeFor } from "./notices.js";
import { cell, drawDetail, drawOverview, drawTroubles } from "./panel.js";
import { address, addressAt, addressOf, here, refKey } from "./place.js";
import { saver } from "./save.js";
import { scaleFor } from "./scales.js";
import { search } from "./search.js";
import { storedSource } from "./stored.js";
import { clock } from "./words.js";

const COLOURS = [["load", "Planned load"], ["traffic", "Traffic"], ["loss", "Loss"]];
const WINDOWS = [["60", "1 min"], ["600", "10 min"], ["3600", "1 h"], ["86400", "24 h"]];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const stored = byId("answers") && storedSource(byId("answers").textContent, takeParts);
const state = { parts: {}, failure: null, asked: null };
const follow = stored ? stored.follow : liveSource(takeParts, takeFailure);
const saving = saver(render);

function takeParts(parts) {
  const area = () => state.parts.map?.trail.at(-1).ref.open;
  const [before, hadFocus] = [area(), byId("map").contains(document.activeElement)];
  Object.assign(state, { parts: { ...state.parts, ...parts }, failure: null });
  render();
  // The box that had the focus now stands for another.
  if (hadFocus && area() !== before) byId("map").querySelector(".box")?.focus();
}

function takeFailure(failure) {
  state.failure = failure;
  render();
}

function render() {
  const { parts, failure } = state;
  const notice = noticeFor(failure, parts);
  const overview = notice ? null : parts.overview;
  byId("notice").hidden = !notice;
  byId("main").hidden = byId("search").hidden = !overview;
  byId("sign-in").hidden = ![401, 403].includes(failure?.status);
  document.body.classList.toggle("stale", Boolean(failure));
  show("advice", notice);
  show("headline", overview && drawHeadline(overview));
  show("connection", overview && drawConnection(overview));
  show("banner", overview && failure && drawLoss(overview, failure), saving.fault && html("p", {}, `Nothing was saved: ${saving.fault}.`));
  if (!overview) return;
  const [{ map }, detail] = [parts, chosenDetail()];
  const scale = scaleFor(overview.is_measured ? here().colour : "load", map);
  const hadFocus = byId("side").contains(document.activeElement);
  byId("main").classList.toggle("detailed", Boolean(detail));
  show("controls", drawControls(overview, map, scale, detail));
  show("legend", drawLegend(scale, map));
  show("wrong", !detail && drawTroubles(overview));
  show("panel", detail ? drawDetail(detail, overview.time) : drawOverview(overview));
  // What had the focus has gone, as when its trouble is over.
  if (hadFocus && document.activeElement === document.body) byId("panel").focus({ preventScroll: true });
  show("charts", (detail?.charts.length ? detail : overview).charts.map(drawChart));
  show("map", drawMap(map, detail, scale, { width: byId("map").clientWidth, height: byId("map").clientHeight }));
}

function chosenDetail() {
  const [{ ref }, { parts }] = [here(), state];
  if ("find" in ref && parts.names) parts.detail = search(ref, parts, stored ? stored.isKept : () => true);
  return parts.detail;
}

function drawHeadline({ time, verdict, severity, size }) {
  return [
    (time || severity) && html("a", { id: "verdict", class: severity ?? "well", href: address({ ref: {} }) }, verdict),
    html("span", { class: "faint" }, size),
  ];
}

function drawConnection({ time }) {
  if (stored) return html("span", { class: "faint" }, time ? `saved at ${clock(time)}` : "a plan: nothing is measured");
  return [
    html("span", { class: state.failure ? "pulse lost" : "pulse" }, state.failure ? "offline" : "live"),
    html("button", { id: "save", title: "Save this view as one HTML file", "aria-disabled": saving.isBusy && "true" }, saving.isBusy ? "Saving…" : "Save"),
  ];
}

function drawLoss({ time }, { message }) {
  const cause = message ? `The controller says: ${message}.` : "Lost the connection to the controller.";
  return html("p", {}, `${cause} This is the fabric as it was at ${clock(time)}. Switches keep their rules meanwhile, and this page keeps trying.`);
}

function drawControls(overview, map, scale, detail) {
  const choice = (label, name, options, current) =>
    html(
      "nav",
      { class: "choice", "aria-label": label, "data-key": name },
      options.map(([value, text]) => html("a", { href: address({ [name]: value }), "aria-current": value === current && "true" }, text)),
    );
  const isFolded = map.boxes.some((box) => box.opens !== null);
  const hint = html("span", { class: "faint" }, isFolded ? "Double-click a stack to unfold it." : !detail && "Choose a link or a node.");
  return [
    overview.is_measured && choice("Colour links by", "colour", COLOURS, scale.reading),
    html("nav", { id: "trail", "aria-label": "Unfolded area" }, map.trail.length > 1 ? map.trail.map(cell) : hint),
    overview.is_measured && (stored ? drawSavedWindow() : choice("Loss, delay and charts cover", "seconds", WINDOWS, here().seconds)),
  ];
}

function drawSavedWindow() {
  const seconds = stored.start.seconds ?? "600";
  return html("span", { id: "window", class: "faint" }, `covers ${new Map(WINDOWS).get(seconds) ?? `${seconds} s`}`);
}

function move() {
  const { open, seconds, ref } = here();
  const asked = JSON.stringify([open, seconds, refKey(ref)]);
  if (asked !== state.asked) {
    // On a narrow screen, what is chosen stands above the map. A stack may be about to unfold.
    if (JSON.parse(state.asked)?.[2] !== refKey(ref) && !("group" in ref)) scrollTo(0, 0);
    state.asked = asked;
    // The link that was followed is about to go, and the keyboard's place would go with it.
    if (byId("side").contains(document.activeElement)) byId("panel").focus({ preventScroll: true });
    byId("panel").scrollTop = 0;
    follow(here());
  }
  render();
}

function back() {
  const { trail } = state.parts.map;
  if (Object.keys(here().ref).length) location.hash = address({ ref: {} });
  else if (trail.length > 1) location.hash = addressOf(trail.at(-2).ref);
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || byId("main").hidden) return;
  const box = target.closest(".box");
  if (target.matches("input")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (key === "Escape") back();
  else if (key === "/") byId("find").select();
  else if (COLOURS[key - 1]) location.hash = address({ colour: COLOURS[key - 1][0] });
  else if (box && ARROWS[key]) neighbour(box, ARROWS[key]).focus();
  else if (box?.dataset.opens && key === "+") location.hash = box.dataset.opens;
  else return;
  event.preventDefault();
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act(event.target.querySelector("input"));
  });
}

onSubmit("search", ({ value }) => {
  location.hash = address({ ref: value.trim() ? { find: value.trim() } : {} });
  byId("panel").focus({ preventScroll: true });
});
onSubmit("sign-in", (input) => {
  sessionStorage.setItem("token", input.value.trim());
  input.value = "";
  follow(here());
});
byId("map").addEventListener("dblclick", ({ target }) => {
  const opens = target.closest(".box")?.dataset.opens;
  if (opens) location.hash = opens;
});
// The second click of a double click may come after a small file is done.
byId("connection").addEventListener("click", ({ target, detail }) => target.id === "save" && detail < 2 && saving.save());
addEventListener("keydown", onKey);
addEventListener("hashchange", move);
addEventListener("visibilitychange", () => follow(here()));
addEventListener("resize", render);
if (stored && !location.hash && addressAt(stored.start) !== "#") history.replaceState(null, "", addressAt(stored.start));
move();
