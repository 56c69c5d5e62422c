// The stack at one instruction: what each slot really holds, beside what the table says it holds.
// Every offset, in the drawing and in words, is from the true CFA.

const frameLayout = { width: 440, top: 24, row: 21, gap: 8, slot: 84, actual: 118, declared: 236 };

const fromCfa = (offset) => (offset === 0 ? "CFA" : `CFA${offset > 0 ? "+" : ""}${offset}`);

/** Of "rsp+16 ra=c-8". */
function parseRow(row) {
  const [cfa, ...cells] = row.split(" ");
  const [, base, offset] = /^(\w+)([+-]\d+)$/.exec(cfa) ?? [];
  const rules = new Map(cells.filter((cell) => cell.includes("=")).map((cell) => cell.split("=")));
  return { base, offset: Number(offset), rules };
}

/** A line from reading the code has only its two rows, which show as much where they share a base. */
function frameFromRows(finding, line) {
  const [declared, actual] = [parseRow(line.declared_row), parseRow(line.true_row)];
  const error = declared.base && declared.base === actual.base ? declared.offset - actual.offset : null;
  const isOfCfa = line.wrong && finding.code === "wrong-cfa";
  const shift = error ?? (isOfCfa ? null : 0);
  const slot = (rule, from) => (from !== null && /^c[+-]\d+$/.test(rule) ? from + Number(rule.slice(1)) : null);
  const places = distinct([...actual.rules.keys(), ...declared.rules.keys()]).map((name) => {
    const [said, found] = [declared, actual].map(({ rules }) => rules.get(name) ?? "s");
    const wrong = line.wrong && !isOfCfa && said !== found && (name === "ra" || finding.registers.includes(name));
    return {
      name, declared: said, actual: found, declared_offset: slot(said, shift), actual_offset: slot(found, 0), wrong,
      excuse: !wrong && shift === 0 && said !== found ? "this finding holds nothing against it here" : "",
    };
  });
  return { ...line, places, sp_offset: null, declared_cfa_offset: shift };
}

/** A register's rule is judged, and its finding worded, as if the table's CFA were the true one. */
function withoutCfaError(line) {
  const error = line.declared_cfa_offset;
  const unshifted = (place) => (place.declared_offset === null ? place : { ...place, declared_offset: place.declared_offset - error });
  return { ...line, declared_cfa_offset: 0, places: line.places.map(unshifted) };
}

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
  return [shape("rect", { x, y, width: slot, height: row, class: style }), label(x + slot / 2, y, names, "middle")];
}

const isDisplaced = (place) =>
  place.wrong || place.declared_offset !== place.actual_offset ||
  (place.actual_offset === null && place.declared !== place.actual);

/** Red only at this finding's own instructions, and green only where the claim is confirmed. */
function toneOf(line, place) {
  if (!isDisplaced(place)) {
    return "good";
  }
  return line.wrong && !place.excuse ? "bad" : "caution";
}

function drawRow(line, offset, y) {
  const { actual, declared, slot } = frameLayout;
  const holds = line.places.filter((place) => place.actual_offset === offset);
  const said = line.places.filter((place) => place.declared_offset === offset);
  const tone = ["bad", "caution", "good"].find((one) => said.some((place) => toneOf(line, place) === one));
  return [
    label(actual - 6, y, fromCfa(offset), "end", offset === 0 ? "pointer" : "note"),
    offset === line.sp_offset && label(0, y, "sp →", "start", "pointer"),
    drawSlot(actual, y, holds, holds.length > 0 && "good"),
    drawSlot(declared, y, said, tone),
    offset === line.declared_cfa_offset && offset !== 0 &&
      label(declared + slot + 6, y, "← counts from", "start", `pointer ${line.wrong ? "bad" : "caution"}`),
  ];
}

function drawLink(line, place, heights) {
  const { actual, declared, slot, row } = frameLayout;
  const from = heights.get(place.actual_offset) + row / 2;
  const to = heights.get(place.declared_offset) + row / 2;
  const middle = (actual + slot + declared) / 2;
  const d = `M${actual + slot} ${from} C${middle} ${from} ${middle} ${to} ${declared} ${to}`;
  return shape("path", { d, class: toneOf(line, place) });
}

/** `origin` is where the rule's own "c" lies, if that is known. */
function describeRule(rule, origin) {
  const words = { s: "unchanged", u: "undefined", exp: "at an expression", vexp: "an expression" };
  const [, kind, offset] = /^([cv])([+-]\d+)$/.exec(rule) ?? [];
  if (!kind) {
    return Object.hasOwn(words, rule) ? words[rule] : `in ${rule}`;
  }
  const place = origin === null ? "an address that it counts from the wrong place" : fromCfa(origin + Number(offset));
  return kind === "c" ? `at ${place}` : place;
}

function describePlace(line, place) {
  const tone = toneOf(line, place);
  const reason = place.excuse ? `Excused: ${place.excuse}.` : tone === "caution" && "That is no part of this finding.";
  return paragraph(badge(tone, place.name), ` is ${describeRule(place.actual, 0)}; the table says `,
    `${describeRule(place.declared, line.declared_cfa_offset)}. `, reason && faint(reason));
}

function drawFrame(finding, listed) {
  const title = element("h3", {}, "The frame at ", code(offsetText(listed.offset)));
  if (!listed.true_row) {
    return [title, faint(finding.static ? "The code does not show the frame here." : "Execution did not show the frame here.")];
  }
  const whole = listed.sp_offset === null && listed.places.length === 0 ? frameFromRows(finding, listed) : listed;
  const setsErrorAside = whole.declared_cfa_offset && /^(wrong-rule|missing-rule|swapped-registers)$/.test(finding.code);
  const line = setsErrorAside ? withoutCfaError(whole) : whole;
  const { width, actual, declared, slot } = frameLayout;
  const { heights, bottom } = placeSlots(line);
  const error = line.declared_cfa_offset;
  const moved = line.places.filter((place) =>
    place.actual_offset !== null && place.declared_offset !== null && place.actual_offset !== place.declared_offset);
  const isOnlyShifted = (place) => error && place.declared === place.actual && !place.excuse;
  return [
    title,
    shape("svg", { width, viewBox: `0 0 ${width} ${bottom + 2}`, role: "img" },
      shape("title", {}, "Stack slots, as they are and as the table describes them"),
      label(actual + slot / 2, 0, "really", "middle", "note"),
      label(declared + slot / 2, 0, "table says", "middle", "note"),
      [...heights].map(([offset, y]) => drawRow(line, offset, y)),
      moved.map((place) => drawLink(line, place, heights))),
    setsErrorAside && paragraph(faint("The table's CFA differs here too, which is no part of this finding. ",
      "Its rules are drawn as if it did not.")),
    error && paragraph(`The table counts from ${fromCfa(error)}, so it reads each slot `,
      `${counted(Math.abs(error), "byte")} too ${error < 0 ? "low" : "high"}. `,
      !line.wrong && faint("That is no part of this finding.")),
    line.places.filter((place) => isDisplaced(place) && !isOnlyShifted(place)).map((place) => describePlace(line, place)),
  ];
}
