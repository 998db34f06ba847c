// Where sites, layers and boxes go, in pixels.

const MARGIN = { left: 68, right: 12, top: 16, bottom: 34 };
const SITE_GAP = 20;
const LETTER = 6.4;
const LEAST_SLOT = 17;

export function layOut(map, room) {
  const tiers = [...new Set(map.boxes.map((box) => box.tier))].sort((a, b) => b - a);
  const rows = Map.groupBy(map.boxes, (box) => JSON.stringify([box.site, box.tier]));
  const sites = (map.sites.length ? map.sites : [null]).map((name) => {
    const lengths = [...rows.values()].map((row) => (row[0].site === name ? row.length : 0));
    return { name, slots: Math.max(...lengths) + 4 };
  });
  const slots = sites.reduce((sum, site) => sum + site.slots, 0);
  const gaps = MARGIN.left + MARGIN.right + SITE_GAP * (sites.length - 1);
  const width = Math.max(room.width, gaps + LEAST_SLOT * slots);
  const height = Math.max(room.height, 64 * tiers.length + 60);
  // Links within the top layer arch above it.
  const above = map.bundles.some(({ ends }) => ends.every((end) => map.boxes[end].tier === tiers[0])) ? 0.9 : 0.4;
  const pitch = (height - MARGIN.top - MARGIN.bottom) / (tiers.length - 0.6 + above);
  const rowY = (tier) => MARGIN.top + pitch * (tiers.indexOf(tier) + above);

  let left = MARGIN.left;
  for (const site of sites) {
    const highest = Math.max(...map.boxes.map((box) => (box.site === site.name ? box.tier : 0)));
    Object.assign(site, { x: left, width: ((width - gaps) * site.slots) / slots });
    Object.assign(site, { y: rowY(highest) - Math.min(pitch / 2, 40), bottom: height - 4 });
    left += site.width + SITE_GAP;
  }
  const whole = { x: MARGIN.left, width: width - MARGIN.left - MARGIN.right };
  const spots = new Map();
  for (const row of rows.values()) {
    const frame = sites.find((site) => site.name === row[0].site) ?? whole;
    const slot = (frame.width - 12) / row.length;
    const size = boxSize(row, slot, pitch);
    row.forEach((box, n) => spots.set(box, { x: frame.x + 6 + slot * (n + 0.5), y: rowY(box.tier), ...size }));
  }
  const layers = tiers.map((tier) => ({
    y: rowY(tier),
    name: [...new Set(map.boxes.filter((box) => box.tier === tier).map((box) => box.role))].join(", "),
  }));
  return { width, height, pitch, sites, layers, spots: map.boxes.map((box) => spots.get(box)) };
}

// Boxes that are too narrow for their names stand upright.
function boxSize(row, slot, pitch) {
  const wanted = LETTER * Math.max(...row.flatMap((box) => [box.label.length, box.holds.length])) + 12;
  const isUpright = slot - 4 < Math.min(wanted, 66);
  const label = LETTER * Math.max(...row.map((box) => box.label.length)) + 10;
  const length = isUpright ? Math.min(label, pitch * 0.55) : Math.min(Math.max(wanted, 48), slot - 4, 160);
  const depth = isUpright ? Math.min(slot - 3, 22) : row.some((box) => box.holds) ? 36 : 24;
  return { isUpright, length, depth, letters: Math.floor((length - 4) / LETTER) };
}

// A line between layers, or an arch within one, as two halves that meet in the middle.
// Lines often cross there, so each half has a `mark` nearer its own end.
export function halves(a, b, pitch) {
  const rim = (end, other) => {
    const reach = (end.isUpright ? end.length : end.depth) / 2;
    return { x: end.x, y: end.y + (other.y > end.y ? reach : -reach) };
  };
  const between = (p, q, share) => ({ x: p.x + share * (q.x - p.x), y: p.y + share * (q.y - p.y) });
  const ends = [rim(a, b), rim(b, a)];
  const middle = between(...ends, 0.5);
  const isArch = a.y === b.y;
  if (isArch) middle.y -= Math.min(14 + Math.abs(a.x - b.x) / 8, pitch * 0.85 - (a.y - ends[0].y));
  const half = (end) => {
    const bend = isArch ? { x: between(end, middle, 0.25).x, y: middle.y } : between(end, middle, 0.5);
    const mark = between(between(end, bend, 0.55), between(bend, middle, 0.55), 0.55);
    const angle = (Math.atan2(middle.y - end.y, middle.x - end.x) * 180) / Math.PI;
    return { mark, angle: isArch ? 180 * (end.x > middle.x) : angle, path: `M${end.x} ${end.y}Q${bend.x} ${bend.y} ${middle.x} ${middle.y}` };
  };
  return { middle, sides: ends.map(half) };
}
