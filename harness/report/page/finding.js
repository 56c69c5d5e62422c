// One finding: its listing, the frame at each instruction, and the command that shows it again.

const consequences = {
  "call-site": "wrong while a callee runs",
  async: "wrong only when it is stopped there",
  object: "the object or its registration is malformed",
  warning: "does not fail a run",
};

const shellWord = (word) => (/^[\w./,:+@%-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** `dump` can be asked about one function. A program has to run again as it did. */
function commandFor(row, ...options) {
  const { rerun, engine } = row.site.result;
  if (engine || !rerun) {
    return rerun;
  }
  const glob = harmless(row.symbol || row.name).split(/\\x[0-9a-f]{2}|[\t\n]/)
    .map((part) => part.replace(/[*?[\\]/g, "\\$&")).join("*");
  return [rerun, glob && `--function=${shellWord(glob)}`, ...options].filter(Boolean).join(" ");
}

/** A rule that differs from the truth may still be right, so the verdict on its column decides. */
function isWrongCell(finding, line, cell) {
  const [name, rule] = cell.split("=");
  const isShared = [line.declared_row, line.true_row].every((row) => row.split(" ").includes(cell));
  if (!line.wrong || isShared) {
    return false;
  }
  const frame = finding.static ? frameFromRows(finding, line) : line;
  return rule === undefined
    ? cell === "signed" || frame.declared_cfa_offset !== 0
    : frame.places.some((place) => place.name === name && place.wrong && !place.excuse);
}

function rowColumns(finding, line, previous) {
  const cells = (row, tone) => row.split(" ").map((cell) =>
    [element("span", { class: isWrongCell(finding, line, cell) && tone }, cell), " "]);
  const repeats = line.true_row && ["declared_row", "true_row", "wrong"].every((key) => line[key] === previous?.[key]);
  const columns = repeats ? [faint("″"), faint("″")] : [
    line.declared_row ? cells(line.declared_row, "bad") : finding.static && faint("none"),
    line.true_row ? cells(line.true_row, "good")
      : faint(finding.static ? "not known" : line.executed ? "not proved" : "never ran"),
  ];
  return columns.map((content) => element("td", {}, content));
}

/** A row for what is not listed between two offsets. */
function gapRow(finding, from, to) {
  const wrong = finding.offsets.filter((offset) => offset >= from && offset < to);
  const span = wrong.length > 1 ? `from ${offsetText(wrong[0])} to ${offsetText(wrong.at(-1))}`
    : wrong.length > 0 && `at ${offsetText(wrong[0])}`;
  return (span || (from < to && from > 0 && to < Infinity)) && element("tr", { class: "gap" },
    element("td", { colspan: 4 }, "⋯", span && ` not listed: ${counted(wrong.length, "more wrong instruction")} ${span}`));
}

/** The one in the address, or else the one that the message names, or else the worst. */
function firstLineToShow(finding) {
  const { listing } = finding;
  const named = [here().get("at"), /(?:offset |\+)(0x[0-9a-f]+)/.exec(finding.message)?.[1]]
    .map((text) => listing.findIndex((line) => line.offset === parseInt(text, 16))).find((index) => index >= 0);
  const scores = listing.map((line) => (line.wrong ? 1 + line.places.filter((place) => place.wrong).length : 0));
  return named ?? scores.indexOf(Math.max(...scores));
}

function listingWithFrame(finding) {
  const { listing } = finding;
  const frame = element("div", { class: "frame", "aria-live": "polite" });
  const choose = (index) => {
    history.replaceState(history.state, "", changed({ at: `0x${listing[index].offset.toString(16)}` }));
    noteDrawn();
    mark(index);
  };
  const move = (event, index) => {
    const next = rows[{ ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: rows.length - 1 }[event.key]];
    if (next) {
      event.preventDefault();
      next.focus();
    }
  };
  const rows = listing.map((line, index) => element("tr", {
      class: line.wrong && "wrong", title: line.bytes, keydown: (event) => move(event, index),
      focus: () => choose(index), click: () => choose(index),
    },
    element("td", {}, offsetText(line.offset)), element("td", {}, line.text || line.bytes),
    rowColumns(finding, line, listing[index - 1])));

  // The whole listing is one stop for Tab.
  function mark(index) {
    rows.forEach((row, i) => fill(row, { "aria-current": String(i === index), tabindex: i === index ? 0 : -1 }, []));
    refill(frame, drawFrame(finding, listing[index]));
  }
  mark(firstLineToShow(finding));
  const endOf = (line) => (line ? line.offset + Math.max(1, line.bytes.length / 2) : 0);
  const titles = ["offset", "instruction", "declared row", finding.static ? "from the code" : "true row"];
  return element("div", { class: "sides" },
    element("div", { class: "scroll" },
      element("table", { class: "listing" },
        element("thead", {}, element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title)))),
        element("tbody", {},
          rows.map((row, index) => [gapRow(finding, endOf(listing[index - 1]), listing[index].offset), row]),
          gapRow(finding, endOf(listing.at(-1)), Infinity)))),
    frame);
}

function noteOnUnlisted(finding, row) {
  const unlisted = row.instructions - finding.listing.filter((line) => line.wrong).length;
  if (finding.listing.length === 0 || unlisted <= 0) {
    return false;
  }
  const opening = `The listing leaves out ${grouped(unlisted)} of the ${counted(row.instructions, "wrong instruction")}. `;
  return row.site.result.engine
    ? notice(opening, "The JSON report has every offset, and ", code("--suggest"), " prints the right rows for the whole function.")
    : [notice(opening, "This prints the whole function, with both sets of rows:"),
       commandBox(commandFor(row, "--rows", "--profile"))];
}

function sourcePlace({ source, line }) {
  if (line > 0 && isDamaged(source)) {
    return [`line ${line}. `, faint("The file name that the producer wrote is damaged: it is not text.")];
  }
  return line > 0 && code(`${source}:${line}`);
}

function explanationOf(findingCode, isOpen) {
  const entry = report.explanations.get(findingCode);
  return entry && element("details", { class: "explanation", open: isOpen && "" },
    element("summary", {}, "What ", code(findingCode), " means"),
    paragraph(prose(entry.summary)), entry.example && element("pre", { tabindex: 0 }, entry.example),
    paragraph(element("b", {}, "Why it matters. "), prose(entry.why)),
    paragraph(element("b", {}, "The usual mend. "), prose(entry.mend)),
    commandBox(`jitrig explain ${findingCode}`));
}

async function findingView(key) {
  const [resultId, number] = key.split(".").map(Number);
  const row = report.results[resultId]?.sites.flatMap((site) => site.rows).find((one) => one.number === number);
  if (!row) {
    return undefined;
  }
  const { cause, result, rows } = row.site;
  const finding = await readDetail(findingKey(row));
  const neighbour = (text, step) => {
    const other = rows[rows.indexOf(row) + step];
    return other && link({ finding: findingKey(other) }, text);
  };
  return {
    title: row.name || row.code,
    trail: [causeLink(cause, `Cause ${cause.id + 1}`), link({ cause: cause.id + 1, file: result.id }, result.name)],
    content: card("",
      element("h2", {}, codeBadge(cause, row.code), " ", row.message),
      facts(
        ["Function", row.name && [code(row.name, row.offset !== null && offsetText(row.offset)),
          isDamaged(row.name) && faint(" The name that the producer wrote is damaged: it is not text."),
          finding?.repeats > 0 && faint(` and ${counted(finding.repeats, "more function")} of that name`)]],
        ["In", resultLink(result)], ["Package", result.package], ["Place", finding?.place && code(finding.place)],
        ["Source", finding && sourcePlace(finding)], ["Producer", producerText(finding?.producer || cause.owner)],
        ["Severity", `${cause.severity}: ${consequences[cause.severity]}`],
        ["Breaks", (finding?.readers.length > 0 ? finding.readers : cause.readers).join(", ")],
        ["Evidence", finding?.static && "found by reading the code, not proved by execution"],
        ["Others here", separated([neighbour("previous", -1), neighbour("next", 1)])]),
      result.blame && notice(result.blame),
      !finding && notice("This finding's listing was left out to keep the page small. ",
        result.engine ? ["Run this with ", code("-v"), " to see it:"] : "This shows it:"),
      commandBox(commandFor(row)),
      finding && [
        finding.listing.length > 0 && listingWithFrame(finding), noteOnUnlisted(finding, row),
        titledText("Real readers", finding.trials.join("\n")), titledText("Backtrace", finding.backtrace),
      ],
      (finding?.advice || cause.next) && paragraph(faint("Next: "), finding?.advice || cause.next),
      explanationOf(row.code)),
  };
}
