// The answers that a saved page carries in place of a controller.
import { refKey } from "./place.js";

export function storedSource(text, onParts) {
  const [[, , common], ...answers] = JSON.parse(text);
  const byPlace = new Map(answers.map(([open, ref, answer]) => [JSON.stringify(open) + refKey(ref), answer]));
  const answer = (open, ref) => byPlace.get(JSON.stringify(open) + refKey(ref));
  // Another area's answer has the right tables, and marks for another map. Groups differ by area.
  const anywhere = new Map(answers.filter(([, ref]) => !("group" in ref || "from" in ref)).map(([, ref, found]) => [refKey(ref), found]));
  const elsewhere = (ref) => anywhere.has(refKey(ref)) && { ...anywhere.get(refKey(ref)), lanes: [], boxes: [] };
  const leftOut = (ref) => {
    const note = "A file holds the view that was saved, and what is a few clicks from it or from the top. The console of aidc serve has everything.";
    const title = `This file leaves out ${"table" in ref ? "these rows" : Object.values(ref).join(" → ")}`;
    return { kind: "not in this file", title, facts: [], charts: [], tables: [{ title: "Why", columns: [], rows: [], more: [], note }] };
  };
  const follow = ({ open, ref }) => {
    const map = answer(open, {});
    const chosen = Object.keys(ref).length ? answer(open, ref) || elsewhere(ref) || leftOut(ref) : null;
    onParts({ ...common, map: map ?? answer("", {}), detail: map ? chosen : leftOut({ open }) });
  };
  return { follow, start: common.start, isKept: (ref) => anywhere.has(refKey(ref)) };
}
