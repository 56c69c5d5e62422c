// The stack at one instruction: what each slot really holds, beside what the table says it holds.

const frameLayout = { width: 440, top: 24, row: 21, gap: 8, slot: 84, actual: 124, declared: 252 };

const fromCfa = (offset) => (offset === 0 ? "CFA" : `CFA${offset > 0 ? "+" : ""}${offset}`);

/** Maps each offset that matters to its height, with higher addresses above. */
function placeSlots(line) {
  const all = [0, line.sp_offset, line.declared_cfa_offset].concat(
    line.places.flatMap((place) => [place.actual_offset, place.declared_offset]));
  const offsets = [...new Set(all.filter((offset) => offset !== null))].sort((a, b) => b - a);
  const widestSlot = 8;
  const heights = new Map();
  let y = frameLayout.top;
  offsets.forEach((offset, i) => {
    y += i > 0 && offsets[i - 1] - offset > widestSlot ? frameLayout.gap : 0;
    heights.set(offset, y);
    y += frameLayout.row;
  });
  return { heights, bottom: y };
}

function label(x, y, text, anchor, style = "") {
  return shape("text", { x, y: y + frameLayout.row / 2, "text-anchor": anchor, class: style }, text);
}

function drawSlot(x, y, places, style) {
  const { slot, row } = frameLayout;
  const names = places.map((place) => place.name).join(" ");
  return [shape("rect", { x, y, width: slot, height: row, class: style }),
          label(x + slot / 2, y, names, "middle")];
}

/** Green only where execution confirms the claim. */
function claimStyle(places) {
  const isConfirmed = (place) => place.declared_offset === place.actual_offset;
  if (places.some((place) => place.wrong || (place.actual_offset !== null && !isConfirmed(place)))) {
    return "off";
  }
  return places.length > 0 && places.every(isConfirmed) ? "holds" : "";
}

function drawRow(line, offset, y) {
  const { actual, declared, slot } = frameLayout;
  const holds = line.places.filter((place) => place.actual_offset === offset);
  const said = line.places.filter((place) => place.declared_offset === offset);
  return [
    label(actual - 6, y, fromCfa(offset), "end", offset === 0 ? "pointer" : "note"),
    offset === line.sp_offset && label(0, y, "sp →", "start", "pointer"),
    drawSlot(actual, y, holds, holds.length > 0 ? "holds" : ""),
    drawSlot(declared, y, said, claimStyle(said)),
    offset === line.declared_cfa_offset &&
      label(declared + slot + 6, y, "← its CFA", "start", offset === 0 ? "pointer" : "pointer off"),
  ];
}

function drawLink(place, heights) {
  const { actual, declared, slot, row } = frameLayout;
  const from = heights.get(place.actual_offset) + row / 2;
  const to = heights.get(place.declared_offset) + row / 2;
  const middle = (actual + slot + declared) / 2;
  return shape("path", { d: `M${actual + slot} ${from} C${middle} ${from} ${middle} ${to} ${declared} ${to}` });
}

function describeRule(rule) {
  const words = { s: "unchanged", u: "undefined", exp: "at an expression", vexp: "an expression" };
  if (Object.hasOwn(words, rule)) {
    return words[rule];
  }
  const relative = /^([cv])([+-]\d+)$/.exec(rule);
  return relative ? `${relative[1] === "c" ? "at " : ""}CFA${relative[2]}` : `in ${rule}`;
}

function drawFrame(line) {
  const title = element("p", {}, "The frame at ", element("code", {}, offsetText(line.offset)));
  if (line.sp_offset === null && line.places.length === 0) {
    return [title, faint("Execution did not show the frame here.")];
  }
  const { width, actual, declared, slot } = frameLayout;
  const { heights, bottom } = placeSlots(line);
  const isOnStack = (place) => place.actual_offset !== null && place.declared_offset !== null;
  const moved = line.places.filter(
    (place) => isOnStack(place) && place.actual_offset !== place.declared_offset);
  return [
    title,
    shape("svg", { width, viewBox: `0 0 ${width} ${bottom + 2}`, role: "img" },
      shape("title", {}, "Stack slots, as they are and as the table describes them"),
      label(actual + slot / 2, 0, "really", "middle", "note"),
      label(declared + slot / 2, 0, "table says", "middle", "note"),
      [...heights].map(([offset, y]) => drawRow(line, offset, y)),
      moved.map((place) => drawLink(place, heights))),
    line.places.filter((place) => !isOnStack(place)).map((place) =>
      element("p", {}, badge(place.wrong ? "bad" : "", place.name),
        ` is ${describeRule(place.actual)}; the table says ${describeRule(place.declared)}`)),
  ];
}
