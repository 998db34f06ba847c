// The side panel: the overview, or the detail of what is chosen.
import { html } from "./dom.js";
import { address, addressOf, refKey } from "./place.js";
import { age, clock } from "./words.js";

const KEYS = [["/", "find"], ["← ↑ → ↓", "move on the map"], ["Enter", "choose"], ["+", "unfold"], ["Esc", "back"], ["1 2 3", "colour"]];
const UNKNOWN = "not measured";

export function cell(value) {
  if (value === UNKNOWN) return html("span", { class: "faint unknown" }, value);
  if (typeof value === "string") return unbroken(value);
  if (Array.isArray(value)) return value.map(cell);
  if (value.ref) return html("a", { href: addressOf(value.ref), "data-key": refKey(value.ref) }, unbroken(value.text));
  if (value.time) return html("time", {}, clock(value.time));
  return html("span", { class: `toned ${value.tone}` }, value.text);
}

// A browser would break a name at its hyphen, even where there is a space to break at.
function unbroken(text) {
  if (!text.includes("-")) return text;
  return text.split(" ").map((word, n) => [n > 0 && " ", html("span", { class: "word" }, word)]);
}

export function drawTroubles({ troubles, time }) {
  return drawTable(troubles, time);
}

export function drawOverview({ figures, tables, time }) {
  const figure = ([name, value, how]) => html("div", {}, html("b", {}, cell(value)), name, html("small", { class: "faint" }, how));
  return [
    figures.length > 0 && html("div", { id: "figures" }, figures.map(figure)),
    tables.map((table) => drawTable(table, time)),
    section("Keys", html("p", { id: "keys", class: "faint" }, KEYS.map(([key, does]) => html("span", {}, html("kbd", {}, key), does)))),
  ];
}

export function drawDetail(detail, now) {
  const fact = ([name, value]) => [html("dt", { "data-key": `${name}?` }, name), html("dd", { "data-key": name }, cell(value))];
  return [
    html(
      "div",
      { class: "chosen" },
      html("div", {}, html("div", { class: "faint" }, detail.kind), html("h2", {}, detail.title)),
      html("a", { href: address({ ref: {} }), class: "button", title: "Esc" }, "Close"),
    ),
    html("dl", {}, detail.facts.map(fact)),
    detail.tables.map((table) => drawTable(table, now)),
  ];
}

// A trouble has a severity, and lasts. An event has a number, and happened once.
function drawNews(news, now) {
  const since = (time) => (time ? `since ${clock(time)} (${age(now - time)})` : now && "since before the controller started");
  const jobs = news.jobs.map((job, n) => [n > 0 && (job.ref?.table ? " " : ", "), cell(job)]);
  // A drain stays one trouble as it passes through its stages.
  const key = news.number ?? `${news.kind.replace(/^drain.*/, "drain")} ${news.subject.text ?? news.subject}`;
  return html(
    "li",
    { class: news.severity, "data-key": key },
    html(
      "div",
      { class: "lead" },
      html("span", {}, html("strong", { title: news.severity }, news.kind), " ", cell(news.subject)),
      html("time", { class: "faint" }, news.severity ? since(news.time) : clock(news.time)),
    ),
    html("div", {}, news.message),
    jobs.length > 0 && html("div", { class: "faint" }, "affects ", jobs),
  );
}

function drawTable({ title, columns, rows, note, more }, now) {
  const row = (tag, cells) => {
    const key = JSON.stringify(cells[0]);
    return html("tr", { "data-key": key }, cells.map((value, n) => html(tag, { "data-key": columns[n] }, cell(value))));
  };
  const list = () => html("ul", { id: rows[0].severity ? "troubles" : "events" }, rows.map((news) => drawNews(news, now)));
  const grid = () => html("table", { "aria-label": title }, html("thead", {}, row("th", columns)), html("tbody", {}, rows.map((cells) => row("td", cells))));
  return (
    (rows.length > 0 || note) &&
    section(
      title,
      rows.length > 0 && (columns ? html("div", { class: "wide" }, grid()) : list()),
      more.length > 0 && html("p", { class: "more faint", "data-key": "more" }, more.map((each) => html("span", {}, cell(each)))),
      note && html("p", { class: "faint" }, note),
    )
  );
}

function section(title, ...children) {
  return html("section", { "data-key": title }, html("h3", {}, title), children);
}
