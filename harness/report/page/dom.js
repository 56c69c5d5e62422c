// Text reaches the page through these helpers only, and never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node.addEventListener(name, value);
    } else {
      node.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child) {
      node.append(child);
    }
  }
  return node;
}

function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function replaceContent(id, ...children) {
  const node = document.getElementById(id);
  node.replaceChildren();
  fill(node, {}, children);
}

const faint = (text) => element("span", { class: "faint" }, text);
const headings = (titles) =>
  element("thead", {}, element("tr", {}, titles.map((title) => element("th", {}, title))));
const offsetText = (offset) => `+0x${offset.toString(16)}`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Shows a long list a part at a time, so that a huge report stays quick. */
function inParts(container, items, render, partSize) {
  let shown = 0;
  const more = element("button", { click: showPart });
  function showPart() {
    fill(container, {}, items.slice(shown, (shown += partSize)).map(render));
    more.textContent = `Show more (${items.length - shown} left)`;
    more.hidden = shown >= items.length;
  }
  showPart();
  return [container, more];
}

const statuses = {
  PASS: { tone: "good", sign: "✓" },
  XFAIL: { tone: "good", sign: "x" },
  UNSUPPORTED: { tone: "caution", sign: "–" },
  FAIL: { tone: "bad", sign: "F" },
  XPASS: { tone: "bad", sign: "X" },
  TIMEOUT: { tone: "bad", sign: "T" },
  ERROR: { tone: "bad", sign: "E" },
};

const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);
const statusBadge = (status) => badge(statuses[status].tone, status);
const cellName = (result) =>
  [result.scenario, result.target, result.engine, result.debugger, result.host && `on ${result.host}`]
    .filter(Boolean)
    .join(" ");
