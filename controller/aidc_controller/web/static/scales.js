// From a reading to a step of colour and width. Blue is ordinary and orange is not.
import { percent, quantity, roundUp } from "./words.js";

const BLUES = ["blue1", "blue2", "blue3", "blue4"];

// Each step is its class, its highest value and its label.
export function scaleFor(colour, { bundles, is_exact: isExact }) {
  if (colour === "loss") {
    const steps = [
      ["blue1", 0, isExact ? "none" : "none counted"],
      ["orange1", 0.001, "≤ 0.1%"],
      ["orange2", 0.01, "≤ 1%"],
      ["orange3", Infinity, "more"],
    ];
    const say = (share) => (isExact ? percent(share) : `at least ${percent(share)}`);
    return { reading: "loss", title: isExact ? "Loss, measured" : "Loss, at least", steps, say };
  }
  if (colour === "traffic") {
    const top = roundUp(Math.max(1000, ...bundles.flatMap((bundle) => bundle.traffic)));
    const say = (value) => quantity(value, "bit/s");
    const blues = BLUES.map((name, n) => [name, (top * (n + 1)) / 4, `≤ ${say((top * (n + 1)) / 4)}`]);
    return { reading: "traffic", title: "Traffic, measured", steps: [["idle", 0, "idle"], ...blues], say };
  }
  const steps = [
    ["idle", 0, "idle"],
    ...BLUES.map((name, n) => [name, (n + 1) / 4 + 0.001, `≤ ${(n + 1) / 4}`]),
    ["orange2", 2.001, "≤ 2"],
    ["orange3", Infinity, "more"],
  ];
  return { reading: "load", title: "Load, modelled", steps, say: (value) => value.toFixed(2) };
}

export function stepOf(scale, value) {
  return value === null ? "unknown" : scale.steps.find(([, highest]) => value <= highest)[0];
}
