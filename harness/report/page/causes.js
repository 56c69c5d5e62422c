// The causes, the files and functions of one, and the packages that they lie in.

const isMild = (cause) => cause.isKnown || cause.severity === "warning";
const doesHarm = (cause) => cause.severity !== "warning" || cause.readers.length > 0;
const codeBadge = (cause, text = cause.code) => badge(isMild(cause) ? "caution" : "bad", text);
const packageLink = (name) => link({ package: name }, name);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
/** "gdb" is how code was published, and must not read as the culprit. */
const producerText = (name) => (name === "gdb" ? "a JIT, through GDB's interface" : name);
const ownerText = (cause) => (cause.isSystems ? `the system's ${cause.owner}` : producerText(cause.owner));

function causeTable(entries, { isOfOneResult = report.results.length === 1, file } = {}) {
  const has = (test) => entries.some(test);
  const title = ({ cause }) => [
    link({ cause: cause.id + 1, file }, cause.title),
    element("div", { class: "faint" }, codeBadge(cause), " ", separated([cause.isKnown && "known", cause.severity,
      cause.readers.length > 0 && `breaks ${cause.readers.join(", ")}`], " · ")),
  ];
  return sortableTable(entries, [
    { title: "Rank", value: ({ cause }) => cause.id, cell: ({ cause }) => String(cause.id + 1), style: "rank" },
    { title: "Cause", value: ({ cause }) => cause.title, cell: title, style: "main" },
    has(({ cause }) => cause.owner) && { title: "Producer", value: ({ cause }) => ownerText(cause) },
    report.targets.filter(Boolean).length > 1 && { title: "Target", value: ({ cause }) => cause.target, style: "word" },
    !isOfOneResult && has(({ packages }) => packages.length > 0) && {
      title: "Packages", value: ({ packages }) => packages[0] ?? "",
      cell: ({ packages }) => firstFew(packages, 3, String, String),
    },
    !isOfOneResult && countColumn(capitalised(`${report.noun}s`), ({ sites }) => sites.length),
    countColumn("Findings", ({ findings }) => findings),
    countColumn("Instructions", ({ instructions }) => instructions),
  ]);
}

function causeList() {
  const entries = matchingCauses();
  const all = report.causes.length;
  const isCut = here().get("text") &&
    report.causes.some(({ sites }) => sites.some((site) => site.rows.length < site.findings));
  return [
    element("h2", { id: "list", tabindex: -1 },
      entries.length < all ? `${grouped(entries.length)} of ${counted(all, "cause")}` : counted(all, "cause"),
      entries.length > 1 && !here().get("sort") && faint(", the worst first")),
    entries.length > 0 && causeTable(entries),
    isCut && notice("Functions that were left out of this page are not searched. The JSON report has them all."),
  ];
}

function functionTable(site) {
  const left = site.findings - site.rows.length;
  const { rerun, engine } = site.result;
  return [
    sortableTable(site.rows, [
      { title: "Function", value: (row) => row.name, cell: findingLink, style: "main" },
      { title: "From", value: (row) => row.offset ?? -1, cell: (row) => row.offset !== null && code(offsetText(row.offset)), style: "word" },
      site.rows.some((row) => row.name) && { title: "Finding", value: (row) => row.message },
      countColumn("Instructions", (row) => row.instructions),
    ]),
    left > 0 && [
      notice(`Left out to keep the page small: ${counted(left, "more finding")}. `,
        engine ? ["Run this with ", code("-v"), " to see them:"] : "This shows them:"),
      commandBox(rerun && !engine ? `${rerun} -v` : rerun),
    ],
  ];
}

function siteTable(cause, sites) {
  const functionsOf = (site) => firstFew(site.rows, site.rows[0].name ? 3 : 1, findingLink,
    (text) => link({ cause: cause.id + 1, file: site.result.id }, text), site.findings);
  return sortableTable(sites, [
    { title: capitalised(report.noun), value: ({ result }) => result.name, cell: ({ result }) => resultLink(result), style: "path" },
    sites.some(({ result }) => result.package) && { title: "Package", value: ({ result }) => result.package },
    { title: "Listings", value: (site) => site.rows[0].name, cell: functionsOf, style: "main" },
    sites.some((site) => site.functions > 0)
      ? countColumn("Functions", (site) => site.functions) : countColumn("Findings", (site) => site.findings),
    sites.some((site) => site.instructions > 0) && countColumn("Instructions", (site) => site.instructions),
  ]);
}

function causeView(rank) {
  const cause = report.causes[rank - 1];
  if (!cause) {
    return undefined;
  }
  const file = here().get("file");
  const whole = totalsOf(cause.sites);
  const chosen = cause.sites.filter((site) => file === null || String(site.result.id) === file);
  const sites = narrowSites(chosen, currentFilter());
  const extent = ({ sites: some, functions, instructions, findings }) => [
    functions > 0 ? counted(functions, "function") : counted(findings, "finding"),
    report.results.length > 1 && ` in ${counted(some.length, report.noun)}`,
    instructions > 0 && `, at ${counted(instructions, "instruction")}`,
  ];
  const shown = totalsOf(sites);
  const shownPackages = 12;
  return {
    title: cause.title,
    trail: file !== null && [causeLink(cause, `Cause ${rank}`)],
    content: [
      card("",
        element("h2", {}, codeBadge(cause), " ", cause.title),
        facts(["Rank", `${rank} of ${grouped(report.causes.length)}`], ["Producer", ownerText(cause)],
          ["Target", cause.target], ["Severity", `${cause.severity}: ${consequences[cause.severity]}`],
          ["Breaks", cause.readers.join(", ")], ["Known", cause.isKnown && "a baseline or the scenario expects it"],
          ["Extent", extent(whole)],
          [whole.packages.length > 1 ? "Packages" : "Package", whole.packages.length > 0 &&
            firstFew(whole.packages, shownPackages, packageLink, (text) =>
              disclosure(text, () => separated(whole.packages.slice(shownPackages).map(packageLink))))],
          ["Next", cause.next]),
        explanationOf(cause.code)),
      card(extent(shown),
        shown.findings < sum(chosen, (site) => site.findings) &&
          notice("The filters hide the rest. ", clearingLink("Show all")),
        sites.length === 1 && [
          report.results.length > 1 && paragraph("In ", resultLink(sites[0].result)), functionTable(sites[0])],
        sites.length > 1 && siteTable(cause, sites)),
    ],
  };
}

function packageList() {
  const packages = new Map();
  for (const { result, sites } of matchingResults().filter((entry) => entry.result.package)) {
    const entry = packages.get(result.package) ?? { name: result.package, results: [], faults: [] };
    packages.set(result.package, entry);
    entry.results.push(result);
    entry.faults.push(...sites.filter((site) => doesHarm(site.cause)));
  }
  const spoilt = ({ faults }) => sum(faults, (site) => site.instructions);
  const causesOf = ({ faults }) => distinct(faults.map((site) => site.cause)).sort((one, other) => one.id - other.id);
  const entries = [...packages.values()].map((entry) => ({ ...entry, spoilt: spoilt(entry), causes: causesOf(entry) }))
    .sort((one, other) => other.spoilt - one.spoilt || other.causes.length - one.causes.length);
  const sharesOf = ({ results }) => Object.fromEntries(["proved", "wrong", "unchecked", "all"]
    .map((part) => [part, sum(results, (result) => result.shares[part])]));
  return [
    element("h2", { id: "list", tabindex: -1 }, counted(entries.length, "package")),
    entries.length > 0 && sortableTable(entries, [
      { title: "Package", value: ({ name }) => name, cell: ({ name }) => packageLink(name), style: "path" },
      { title: "Worst cause", value: ({ causes }) => causes[0]?.id ?? Infinity, cell: ({ causes }) => causes[0]?.title, style: "main" },
      sharesColumn(sharesOf),
      countColumn("Files", ({ results }) => results.length),
      countColumn("Causes", ({ causes }) => causes.length),
      countColumn("Instructions affected", (entry) => entry.spoilt),
    ]),
  ];
}
