// Search by name, by address, by a pair of ends or by a line of NCCL's log.
// It runs in the browser, so a saved file finds the same things, and no pasted log is sent anywhere.
import { ncclEnds, withoutGid } from "./nccl.js";

const PAGE_ROWS = 100;
const indexes = new WeakMap();

// Each thing has a name, a kind, a ref and its addresses. One that can be the end of a flow also has
// a `nic`: as in aidc trace, a host stands for its first.
function indexOf(names) {
  if (indexes.has(names)) return indexes.get(names);
  const [nodes, ports] = [[], []];
  for (const [name, role, labels, addresses] of names) {
    const at = (label) => Object.keys(addresses).filter((address) => addresses[address] === label);
    const own = labels.split(" ").filter(Boolean).map((label) => {
      const port = `${name}:${label}`;
      return { name: port, kind: role === "host" ? "NIC" : "port", ref: { link: port }, addresses: at(label), nic: role === "host" && port };
    });
    nodes.push({ name, kind: role, ref: { node: name }, addresses: at(""), nic: own[0]?.nic });
    ports.push(...own);
  }
  const things = [...nodes, ...ports];
  const exact = new Map([
    ...nodes.map((node) => [node.name.split(".")[0], node]).reverse(),
    ...things.flatMap((thing) => thing.addresses.map((address) => [address, thing])),
    ...things.map((thing) => [thing.name, thing]),
  ]);
  indexes.set(names, { things, exact });
  return indexes.get(names);
}

// A word may be a GID, or end in a port number or a prefix length, and a host may have a domain.
function named(exact, word) {
  const bare = withoutGid(word.replace(/^["'([]+|(<\d+>|\/\d+)?["')\].;]*$/g, ""));
  const address = bare.match(/^(\d+(?:\.\d+){3})(?::\d+)?$/)?.[1];
  return exact.get(word) ?? exact.get(address ?? bare) ?? (address || bare.includes(":") ? undefined : exact.get(bare.split(".")[0]));
}

// Both ways: a sender also gives up when the acknowledgements are lost.
function flowsBetween(from, to) {
  if (!from?.nic || !to?.nic || from.nic === to.nic) return [];
  const flow = (src, dst, kind) => ({ name: `${src} → ${dst}`, kind, ref: { src, dst }, addresses: [] });
  return [flow(from.nic, to.nic, "flow"), flow(to.nic, from.nic, "the way back")];
}

function matchesOf(text, { names, jobs }) {
  const { things, exact } = indexOf(names);
  const logged = ncclEnds(text);
  if (logged) {
    const ends = logged.map((words) => words.map((word) => named(exact, word)));
    const unknown = logged.flat().filter((word) => !named(exact, word)).map(withoutGid);
    const [local, remote] = ends.map((found) => found.find(Boolean));
    const notes = [
      "Read as a line of NCCL's log.",
      !ends[1].length && "It names no peer.",
      !(local && remote) && unknown.length > 0 && `Not in the topology: ${unknown.join(", ")}.`,
      local && remote && [local, remote].some((end) => end.kind === "host") && "A host stands for its first NIC.",
    ];
    return { found: [...flowsBetween(local, remote), local, remote], notes };
  }
  const words = text.split(/\s*(?:->|→|↔|,)\s*|\s+/).filter(Boolean);
  const known = [...new Set(words.map((word) => named(exact, word)).filter(Boolean))];
  const ends = known.filter((thing) => thing.nic);
  const wanted = text.toLowerCase();
  const all = [...jobs.map((job) => ({ name: job, kind: "job", ref: { job }, addresses: [] })), ...things];
  const isAddress = /^\d+(\.\d+){3}$/.test(text);
  const like = all.filter(({ name, addresses }) => name.toLowerCase().includes(wanted) || (!isAddress && addresses.some((at) => at.startsWith(wanted))));
  const whole = like.filter(({ name }) => name.toLowerCase() === wanted);
  const unknown = words.length === 2 && known.length === 1 ? words.filter((word) => !named(exact, word)) : [];
  const found = [...(ends.length === 2 ? flowsBetween(...ends) : []), ...whole, ...known, ...like];
  return { found, notes: [!found.length && "No job, node or port has that name or address.", unknown.length > 0 && `Not in the topology: ${unknown}.`] };
}

// The page of a search. `isKept` tells whether a saved file holds the page that a ref chooses.
export function search({ find, row }, parts, isKept) {
  const { found, notes } = matchesOf(find, parts);
  const matches = [...new Set(found.filter(Boolean))];
  const first = Math.max(Math.min(parseInt(row) || 0, matches.length - 1), 0);
  const rows = matches.slice(first, first + PAGE_ROWS).map(({ name, kind, ref, addresses }) =>
    isKept(ref) ? [{ text: name, ref }, kind, addresses.join(", "), ""] : [name, kind, addresses.join(", "), "left out of this file"],
  );
  const kept = [0, 1, 2, 3].filter((column) => rows.some((cells) => cells[column]));
  const turn = (text, to) => to >= 0 && to < matches.length && { text, ref: { find, row: to } };
  const range = `${first + 1} to ${first + rows.length} of ${matches.length.toLocaleString("en")}`;
  const table = {
    title: "Matches",
    columns: kept.map((column) => ["name", "kind", "address", "page"][column]),
    rows: rows.map((cells) => kept.map((column) => cells[column])),
    note: notes.filter(Boolean).join(" "),
    more: [rows.length < matches.length && range, turn("Previous", first - PAGE_ROWS), turn("Next", first + PAGE_ROWS)].filter(Boolean),
  };
  const isLong = find.length > 80;
  return { kind: "search", title: isLong ? "A pasted line" : find, facts: isLong ? [["text", find]] : [], charts: [], tables: [table] };
}
