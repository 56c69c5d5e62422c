// Everything about one result.

const listedOffsets = 24;

function offsetList(offsets) {
  const rest = offsets.length - listedOffsets;
  return offsets.slice(0, listedOffsets).map(offsetText).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** A rule that differs from the truth may still be right, so the verdict on its column decides. */
function isWrongCell(finding, line, cell) {
  const [name, rule] = cell.split("=");
  const isShared = [line.declared_row, line.true_row].every((row) => row.split(" ").includes(cell));
  if (!line.wrong || isShared) {
    return false;
  }
  if (rule === undefined) {
    return cell === "signed" || (finding.static ? finding.code === "wrong-cfa" : line.declared_cfa_offset !== 0);
  }
  return finding.static
    ? finding.code !== "wrong-cfa"
    : line.places.some((place) => place.name === name && place.wrong);
}

function rowColumns(finding, line, previous) {
  const rowCells = (row, tone) =>
    row.split(" ").map((cell) => [element("span", isWrongCell(finding, line, cell) ? { class: tone } : {}, cell), " "]);
  const repeats = line.true_row && ["declared_row", "true_row", "wrong"].every((key) => line[key] === previous?.[key]);
  const columns = repeats ? [faint("″"), faint("″")] : [
    rowCells(line.declared_row, "bad"),
    line.true_row || line.executed ? rowCells(line.true_row, "good") : faint("not run"),
  ];
  return columns.map((content) => element("td", {}, content));
}

function worstLineIndex(listing) {
  const scores = listing.map((line) => (line.wrong ? 1 + line.places.filter((place) => place.wrong).length : 0));
  return scores.indexOf(Math.max(...scores));
}

function listingWithFrame(finding) {
  const frame = element("div", { class: "frame" });
  const rows = finding.listing.map((line, index) =>
    element("tr", {
        class: line.wrong ? "wrong" : "", tabindex: 0, title: line.bytes,
        click: () => select(index), focus: () => select(index),
        keydown: (event) => {
          const next = rows[index + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
          if (next) {
            event.preventDefault();
            next.focus();
          }
        },
      },
      element("td", {}, offsetText(line.offset)),
      element("td", {}, line.text || line.bytes),
      rowColumns(finding, line, finding.listing[index - 1])));

  function select(index) {
    rows.forEach((row, i) => row.setAttribute("aria-current", i === index));
    frame.replaceChildren();
    fill(frame, {}, drawFrame(finding.listing[index]));
  }
  select(worstLineIndex(finding.listing));
  return element("div", { class: "sides" },
    element("div", { class: "scroll" },
      element("table", { class: "listing" },
        headings(["offset", "instruction", "declared row", finding.static ? "from the code" : "true row"]),
        element("tbody", {}, rows))),
    frame);
}

const titledText = (title, text) => text && element("div", {}, faint(title), element("pre", {}, text));

function showFinding(finding) {
  const tone = finding.expected || finding.severity === "warning" ? "caution" : "bad";
  const notes = [finding.line > 0 && `${finding.source}:${finding.line}`, finding.severity,
    finding.readers.length > 0 && `breaks ${finding.readers.join(", ")}`, finding.expected && "expected", finding.static && "static, not proved by execution"];
  return element("div", { class: "finding" },
    element("h3", {}, badge(tone, finding.code), " ", finding.message),
    element("p", {}, element("code", {}, finding.function + offsetList(finding.offsets)), " ",
      faint(notes.filter(Boolean).map((note) => `· ${note}`).join(" "))),
    finding.listing.length > 0 && listingWithFrame(finding),
    titledText("Real readers", (finding.trials ?? []).join("\n")),
    titledText("Backtrace", finding.backtrace));
}

/** The index of causes, and below it the findings of the one that is chosen. */
function showCauses(causes, results) {
  const chosen = element("div");
  const choose = (cause) => {
    chosen.replaceChildren();
    fill(chosen, {}, [
      cause.next_step && element("p", {}, faint("Next: "), cause.next_step),
      inParts(element("div"), cause.findings, ([result, finding]) => [
        showFinding(results[result].findings[finding]),
        results.length > 1 && faint(cellName(results[result])),
      ], 3),
    ]);
  };
  const row = (cause) => element("tr", {},
    element("td", {}, element("button", {
      class: `badge ${cause.expected || cause.severity === "warning" ? "caution" : "bad"}`,
      click: () => choose(cause),
    }, cause.code)),
    [cause.expected ? "expected" : cause.severity, cause.message, String(cause.findings.length)]
      .map((text) => element("td", {}, text)));
  if (results.length === 1) {
    choose(causes[0]);
  }
  return [inParts(element("table", {}, headings(["cause", "severity", "for example", "findings"])), causes, row, 20), chosen];
}

function showReaders(readers) {
  const row = (reader) => element("tr", {}, element("th", {}, reader.name),
    [[reader.crosses, "good"], [reader.gets_wrong, "bad"], [reader.has_no_table, "caution"], [reader.unchecked, "caution"]]
      .map(([count, tone]) => element("td", {}, badge(count > 0 ? tone : "", String(count)))));
  return element("table", { class: "readers" },
    headings(["reader", "functions that it crosses", "gets wrong", "has no table for", "unchecked"]), readers.map(row));
}

/** Empty where nothing ran. Rounding goes down, so that only the whole is 100%. */
function describeShares({ proved, wrong, unchecked }) {
  const left = unchecked.reduce((sum, share) => sum + share.instructions, 0);
  const all = proved + wrong + left;
  const percent = (part) => part > 0 && 1000 * part < all ? "under 0.1%" : `${Math.floor((1000 * part) / all) / 10}%`;
  return all === 0 ? "" :
    `of ${counted(all, "instruction")} that ran, ${percent(proved)} proved, ${percent(wrong)} wrong, ${percent(left)} unchecked`;
}

function showShares(shares) {
  return describeShares(shares) && element("div", { class: "shares" }, element("p", {}, describeShares(shares)),
    shares.unchecked.map(({ reason, instructions }) =>
      element("p", {}, badge("caution", "unchecked"), ` ${counted(instructions, "instruction")}: ${reason}`)));
}

function showFailure(failure) {
  return element("div", { class: "failure" },
    element("h3", {}, badge("bad", "failure"), " ", failure.what),
    element("p", {}, element("code", {}, failure.place)),
    element("div", { class: "sides" }, titledText("Expected", failure.expected), titledText("Found", failure.found)),
    titledText("Around the stop", failure.disassembly));
}

function coverageStrip(func, wrongOffsets) {
  const total = func.instructions + func.unchecked_offsets.length;
  const mark = (style) => (offset) => element("i", {
    class: style, title: offsetText(offset),
    style: `left:${(100 * offset) / func.size}%;width:${100 / total}%`,
  });
  return element("div", { class: "strip" },
    func.instructions === 0 ? element("i", { style: "width:100%" }) : func.unchecked_offsets.map(mark("")),
    wrongOffsets.map(mark("wrong")));
}

function showCoverage(result) {
  const row = (func) => element("tr", {},
    element("td", {}, element("code", {}, func.name)),
    element("td", {}, element("code", {}, func.start)),
    element("td", {}, coverageStrip(func,
      result.findings.filter((finding) => finding.function === func.name).flatMap((finding) => finding.offsets))),
    element("td", {}, `${func.instructions} of ${func.instructions + func.unchecked_offsets.length}`),
    element("td", {}, element("code", {}, offsetList(func.unchecked_offsets))));
  const table = element("table", {}, headings(["function", "start", "", "checked", "unchecked"]));
  return [element("h3", {}, "Coverage"), element("div", { class: "scroll" }, inParts(table, result.functions, row, 50))];
}

function programEnd({ signal, exit_status: status }) {
  return signal ? `The program was killed by ${signal}.` : status !== null && `The program exited with status ${status}.`;
}

function showResult(result) {
  const [reason, ...moreReason] = result.reason.split("\n");
  return [
    element("h2", {}, statusBadge(result.status), " ", cellName(result), " ",
      faint(`${counted(result.instructions_checked, "instruction")} checked in ${result.seconds.toFixed(2)} s`)),
    reason && element("p", {}, reason),
    titledText("", moreReason.join("\n")),
    result.cpu && element("p", {}, `QEMU emulated the CPU ${result.cpu}.`),
    result.program && element("p", {}, programEnd(result.program)),
    result.failures.map(showFailure),
    showShares(result.shares),
    result.readers.length > 0 && showReaders(result.readers),
    results.length > 1 && inParts(element("div"), result.findings, showFinding, 25),
    result.functions.map((func) => titledText(`Suggested directives for ${func.name}`, func.suggestion)),
    result.functions.length > 0 && showCoverage(result),
    result.unchecked.map((sentence) => element("p", {}, badge("caution", "unchecked"), " ", sentence)),
    result.transcript &&
      element("details", {}, element("summary", {}, "The debugger's transcript"), element("pre", {}, result.transcript)),
    titledText("Artifacts", result.artifacts),
    titledText("Run it again", result.rerun),
  ];
}
