// Everything about one result: a file, a checked program or a scenario's cell.

const sharesBar = ({ proved, wrong, unchecked }) => bar([proved, "good"], [wrong, "bad"], [unchecked, "caution"]);

function showShares(shares, isAudit) {
  const shownReasons = 3;
  const reasonList = (reasons) => element("ul", {}, reasons.map(([reason, instructions]) =>
    element("li", {}, `${percent(instructions, shares.all)} unchecked: ${reason} `, faint(`(${grouped(instructions)})`))));
  const rest = shares.reasons.slice(shownReasons);
  return shares.all > 0 && element("div", { class: "shares" },
    element("p", { class: "figures" },
      [["proved", "good"], ["wrong", "bad"], ["unchecked", "caution"]].map(([part, tone]) =>
        element("span", {}, element("b", { class: tone }, percent(shares[part], shares.all)), ` ${part} `)),
      faint(`of ${counted(shares.all, "instruction")}${isAudit ? "" : " that ran"}`)),
    sharesBar(shares), reasonList(shares.reasons.slice(0, shownReasons)),
    rest.length > 0 && disclosure(counted(rest.length, "more reason"), () => reasonList(rest)));
}

function sharesColumn(sharesOf) {
  return {
    title: "Proved", style: "word",
    value: (item) => sharesOf(item).proved / sharesOf(item).all || 0,
    cell: (item) => sharesOf(item).all > 0 && [sharesBar(sharesOf(item)), percent(sharesOf(item).proved, sharesOf(item).all)],
  };
}

function showReaders(readers) {
  const titles = ["Reader", "crosses", "gets wrong", "has no table for", "unchecked"];
  const row = (reader) => element("tr", {}, element("th", { scope: "row" }, reader.name),
    [[reader.crosses, "good"], [reader.gets_wrong, "bad"], [reader.has_no_table, "caution"], [reader.unchecked, "caution"]]
      .map(([count, tone]) => element("td", {}, badge(count > 0 ? tone : "", grouped(count)))));
  return card("Functions, for each reader", element("div", { class: "scroll" }, element("table", { class: "readers" },
    element("tr", {}, titles.map((title) => element("th", { scope: "col" }, title))), readers.map(row))));
}

function showFailure(failure) {
  return element("div", { class: "failure" },
    element("h3", {}, badge("bad", "failure"), " ", code(failure.what), failure.place && faint(` at ${failure.place}`)),
    element("div", { class: "sides" }, titledText("Expected", failure.expected), titledText("Found", failure.found)),
    titledText("Around the stop", failure.disassembly));
}

function showUnchecked({ unchecked, unchecked_names: lists = [] }) {
  const item = (sentence) => {
    const names = lists.find((list) => list.sentence === sentence)?.names ?? [];
    return element("li", {}, names.every((name) => sentence.includes(name)) ? sentence
      : disclosure(sentence, () => element("pre", { tabindex: 0 }, names.join("\n"))));
  };
  return unchecked.length > 0 && card("What was not checked", element("ul", { class: "unchecked" }, unchecked.map(item)));
}

/** A report from before `never_ran` cannot tell the two kinds of unchecked instruction apart. */
function showFunctions(functions, hasRun) {
  const isIdle = (one) => hasRun && one.checked + one.unchecked === 0;
  const knowsWhy = functions.some((one) => one.neverRan !== null);
  const unproved = (one) => one.unchecked - (one.neverRan ?? 0);
  const coverageBar = (one) => (isIdle(one) ? bar([1, "idle"])
    : bar([one.checked, "good"], [unproved(one), "caution"], [one.neverRan, "idle"]));
  return card(counted(functions.length, "function"), sortableTable(functions, [
    { title: "Function", value: (one) => one.name, cell: (one) => code(one.name), style: "main" },
    { title: "Start", value: (one) => BigInt(one.start), cell: (one) => code(one.start), style: "word" },
    hasRun && { title: "Coverage", value: (one) => one.checked / (one.checked + one.unchecked) || 0, cell: coverageBar, style: "word" },
    countColumn("Checked", (one) => one.checked),
    hasRun && countColumn(knowsWhy ? "Ran, not proved" : "Unchecked", unproved),
    hasRun && {
      ...countColumn("Never ran", (one) => (isIdle(one) ? Infinity : one.neverRan ?? 0)),
      cell: (one) => (isIdle(one) ? "all" : one.neverRan !== null && grouped(one.neverRan)),
    },
    hasRun && {
      title: "First unchecked", value: (one) => one.offsets[0] ?? Infinity,
      cell: (one) => code(one.offsets.map(offsetText).join(", "), one.unchecked > one.offsets.length && ", …"),
    },
  ], "function-"), functions.map((one) => titledText(`Suggested directives for ${one.name}`, one.suggestion)));
}

function programEnd({ signal, exit_status: status }) {
  return signal ? `killed by ${signal}` : status !== null && `exited with status ${status}`;
}

async function resultView(id) {
  const result = report.results[id];
  if (!result) {
    return undefined;
  }
  const [detail, functions] = [await readDetail(`${id}.r`), await readFunctions(result)];
  const siblings = report.results.filter((other) => result.engine && other !== result &&
    other.scenario === result.scenario && other.target === result.target);
  const entries = result.sites.map((site) => ({ cause: site.cause, ...totalsOf([site]) }));
  return {
    title: result.name,
    trail: report.results.length > 1 && [link({ view: "results" }, capitalised(`${report.noun}s`))],
    tab: "results",
    content: [
      card([statusBadge(result.status), " ", result.name],
        result.blame && notice(result.blame),
        result.headline && paragraph(prose(result.headline)),
        titledText("Details", detail?.reason.split("\n").slice(1).join("\n")),
        facts(["Package", result.package && packageLink(result.package)], ["Target", result.target],
          ["CPU", detail?.cpu], ["Program", detail?.program && programEnd(detail.program)],
          ["Checked", counted(result.checked, "instruction") + (detail?.seconds > 0 ? ` in ${detail.seconds.toFixed(2)} s` : "")],
          ["Confirmed", detail?.confirmed.map((sentence) => paragraph(sentence))],
          ["Artifacts", detail?.artifacts && code(detail.artifacts)],
          ["Beside it", separated(siblings.map((other) => [statusBadge(other.status), " ",
            link({ result: other.id }, [other.engine, other.debugger, other.host].filter(Boolean).join(" "))]))]),
        showShares(result.shares, !result.engine),
        (!detail || (result.functions > 0 && !functions)) &&
          notice("Some of this result's details were left out to keep the page small. This shows them, with ", code("-v"), ":"),
        commandBox(result.rerun),
        detail?.failures.map(showFailure)),
      entries.length > 0 && card(counted(entries.length, "cause"), causeTable(entries, { isOfOneResult: true, file: id })),
      detail?.readers.length > 0 && showReaders(detail.readers),
      detail && showUnchecked(detail),
      functions && showFunctions(functions, Boolean(result.engine)),
      detail?.transcript &&
        card("", disclosure("The debugger's transcript", () => element("pre", { tabindex: 0 }, detail.transcript))),
    ],
  };
}
