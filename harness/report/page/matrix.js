// The filters, the matrix and the disagreements. The address's fragment holds the state.

const readData = (id) => JSON.parse(document.getElementById(id).textContent);
const { results, causes, shares, coverage } = readData("report");
const overview = readData("overview");
const state = new URLSearchParams(location.hash.slice(1));
const axes = ["status", "target", "engine", "debugger", "host"];

function change(name, value) {
  if (value) {
    state.set(name, value);
  } else {
    state.delete(name);
  }
  history.replaceState(null, "", `#${state}`);
}

function selectedIndex() {
  const isBad = (result) => statuses[result.status].tone === "bad";
  return [Number(state.get("result") ?? -1), results.findIndex(isBad),
          results.findIndex((result) => result.findings.length > 0), 0].find((index) => results[index]);
}

function markSelection() {
  const selected = String(selectedIndex());
  for (const button of document.querySelectorAll("[data-result]")) {
    button.setAttribute("aria-pressed", button.dataset.result === selected);
  }
}

function drawSelection() {
  replaceContent("result", results.length > 0 && showResult(results[selectedIndex()]));
  markSelection();
}

function resultButton(index, style, text) {
  const result = results[index];
  const title = `${result.status} ${cellName(result)}`;
  return element("button", {
    class: `${style} ${statuses[result.status].tone}`, title, "aria-label": title, "data-result": index,
    click: () => {
      change("result", String(index));
      drawSelection();
    },
  }, text);
}

function passesFilters(result) {
  const findings = result.findings.map((finding) => `${finding.code} ${finding.function} ${finding.message}`);
  const text = [cellName(result), result.reason, ...findings].join(" ").toLowerCase();
  return axes.every((axis) => !state.has(axis) || result[axis] === state.get(axis)) &&
    (state.get("text") ?? "").toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function drawMatrix() {
  const rows = new Map();
  const shownTargets = new Set();
  results.forEach((result, index) => {
    if (passesFilters(result)) {
      const name = result.host ? `${result.scenario} on ${result.host}` : result.scenario;
      rows.set(name, rows.get(name) ?? []);
      rows.get(name).push(index);
      shownTargets.add(result.target);
    }
  });
  const targets = overview.targets.map((index) => results[index].target).filter((name) => shownTargets.has(name));
  const place = (indices, target) => element("td", {}, indices
    .filter((index) => results[index].target === target)
    .map((index) => resultButton(index, "mark", statuses[results[index].status].sign)));
  replaceContent("matrix", rows.size === 0 ? faint("No result matches.") : element("table", {},
    headings(["", ...targets]),
    element("tbody", {}, [...rows].map(([name, indices]) =>
      element("tr", {}, element("th", { title: name }, name), targets.map((target) => place(indices, target)))))));
  markSelection();
}

function drawFilters() {
  const input = (name) => (event) => {
    change(name, event.target.value);
    drawMatrix();
  };
  const menu = (axis) => {
    const values = [...new Set(results.map((result) => result[axis]))].filter(Boolean);
    const select = element("select", { name: axis, "aria-label": axis, change: input(axis) },
      element("option", { value: "" }, `every ${axis}`), values.map((value) => element("option", { value }, value)));
    select.value = state.get(axis) ?? "";
    return values.length > 1 && select;
  };
  replaceContent("filters", element("form", { submit: (event) => event.preventDefault() },
    element("input", {
      type: "search", "aria-label": "filter", placeholder: "Filter by name, finding or reason",
      value: state.get("text") ?? "", input: input("text"),
    }),
    axes.map(menu)));
}

function drawTotals() {
  const instructions = results.reduce((sum, result) => sum + result.instructions_checked, 0);
  replaceContent("totals", element("h1", {}, "jitrig"),
    Object.entries(statuses).map(([status, { tone, sign }]) => {
      const count = results.filter((result) => result.status === status).length;
      return count > 0 && badge(tone, `${sign} ${count} ${status}`);
    }),
    faint(`${counted(instructions, "instruction")} checked`),
    describeShares(shares) && faint(`· ${describeShares(shares)}`),
    coverage !== null && faint(`· ${coverage}% of the chosen code`));
}

function drawDisagreements(id, title, axis) {
  const row = ({ results: indices, matching }) => element("tr", {},
    element("td", {}, cellName({ ...results[indices[0]], [axis]: "" })),
    indices.map((index) => element("td", {},
      resultButton(index, "badge", `${results[index][axis]}: ${results[index].status}`),
      matching.includes(index) && faint(" matches execution"))));
  replaceContent(id, overview[id].length > 0 &&
    [element("h2", {}, title), inParts(element("table"), overview[id], row, 10)]);
}

document.getElementById("matrix").parentNode.hidden = results.length === 1;
drawTotals();
drawFilters();
drawMatrix();
replaceContent("causes", causes.length > 0 && [element("h2", {}, "Causes"), showCauses(causes, results)]);
drawDisagreements("debuggers", "Where debuggers disagree", "debugger");
drawDisagreements("hosts", "Where hosts differ", "host");
drawSelection();
