// Where the reader is lives in the address, so that Back works and a view can be sent to someone.

const DEFAULTS = { open: "", colour: "load", seconds: "600" };

export function here() {
  const given = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const { open, colour, seconds, ...ref } = { ...DEFAULTS, ...given };
  return { open, colour, seconds, ref };
}

export function address(changes) {
  const { ref, ...settings } = { ...here(), ...changes };
  const changed = Object.entries(settings).filter(([name, value]) => value !== DEFAULTS[name]);
  return `#${new URLSearchParams([...Object.entries(ref), ...changed])}`;
}

// A job, flow, link or node stays chosen when another area is opened. Groups fall apart.
export function addressOf(ref) {
  if (!("open" in ref)) return address({ ref });
  const chosen = here().ref;
  return address({ open: ref.open, ref: "group" in chosen || "from" in chosen ? {} : chosen });
}

// From the parameters of a whole address, as a saved file keeps them.
export function addressAt(parameters) {
  const { open, colour, seconds, ...ref } = { ...DEFAULTS, ...parameters };
  return address({ open, colour, seconds, ref });
}

export function refKey(ref) {
  return JSON.stringify(Object.entries(ref).map(([name, value]) => [name, String(value)]).sort());
}
