// Text reaches the page through these helpers only, and never as markup.

/** Control characters, and those that turn the direction of text. */
const harmful = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]/g;

function harmless(text) {
  const escape = (byte) => `\\x${byte.toString(16).padStart(2, "0")}`;
  return text.replace(harmful, (letter) => [...new TextEncoder().encode(letter)].map(escape).join(""));
}

/** jitrig has already put \xNN for bytes that are not UTF-8. */
const isDamaged = (name) => /\\x[0-9a-f]{2}|[\t\n]/.test(harmless(name));

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node.addEventListener(name, value);
    } else if (value !== undefined && value !== false) {
      node.setAttribute(name, harmless(String(value)));
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child) {
      node.append(typeof child === "string" ? harmless(child) : child);
    }
  }
  return node;
}

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const paragraph = (...children) => element("p", {}, children);
const code = (...children) => element("code", {}, children);
const faint = (...children) => element("span", { class: "faint" }, children);
const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);
const notice = (...children) => element("p", { class: "notice" }, children);
const card = (title, ...children) => element("section", {}, title && element("h2", {}, title), children);
const titledText = (title, text) =>
  text && element("div", {}, element("h3", {}, title), element("pre", { tabindex: 0 }, text));
/** `backquotes` mark code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? code(part) : part));
const separated = (items, separator = ", ") =>
  items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);

/** Its contents are made when it is first opened. */
function disclosure(summary, makeContents) {
  const details = element("details", {}, element("summary", {}, summary));
  details.addEventListener("toggle", () => fill(details, {}, [makeContents()]), { once: true });
  return details;
}

/** Names and values; a pair without a value is left out. */
function facts(...pairs) {
  return element("dl", {}, pairs.filter(([, value]) => value && value.length !== 0)
    .map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

function commandBox(command) {
  const text = code(command);
  const button = element("button", { click: copy, "aria-live": "polite" }, "Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page from plain HTTP, or in a frame, has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    }
  }
  return command && element("div", { class: "command" }, text, button);
}

const numberFormat = new Intl.NumberFormat("en");
const grouped = (number) => numberFormat.format(number);
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
const offsetText = (offset) => `+0x${offset.toString(16)}`;
const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const distinct = (items) => [...new Set(items)].filter(Boolean);
/** Rounding goes down, so that only the whole is 100%, and hides no part that is there. */
const percent = (part, all) =>
  (part > 0 && 1000 * part < all ? "under 0.1%" : `${Math.floor((1000 * part) / all) / 10}%`);

/** One bar of [amount, tone] parts. The figures beside it say the same. */
function bar(...parts) {
  return element("div", { class: "bar", "aria-hidden": true }, parts.map(([amount, tone]) =>
    amount > 0 && element("i", { class: tone, style: `flex-grow:${amount}` })));
}

const statuses = {
  ERROR: { tone: "bad", sign: "E" },
  FAIL: { tone: "bad", sign: "F" },
  TIMEOUT: { tone: "bad", sign: "T" },
  XPASS: { tone: "bad", sign: "X" },
  UNSUPPORTED: { tone: "caution", sign: "–" },
  XFAIL: { tone: "good", sign: "x" },
  PASS: { tone: "good", sign: "✓" },
};
const statusBadge = (status) => badge(statuses[status].tone, status);
const hasFailed = (result) => statuses[result.status].tone === "bad";
