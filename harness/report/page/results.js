// Many results: the matrix of scenarios, where debuggers and hosts disagree, and the list of all.

const gravityOf = (result) => Object.keys(statuses).indexOf(result.status);

function resultTable(entries) {
  const spoilt = ({ sites }) => sum(sites, (site) => (doesHarm(site.cause) ? site.instructions : 0));
  const worstFirst = entries.map((entry) => ({ ...entry, spoilt: spoilt(entry) }))
    .sort((one, other) => gravityOf(one.result) - gravityOf(other.result) || other.spoilt - one.spoilt);
  const why = ({ result, sites }) => result.headline || (sites[0]?.cause.title ?? "");
  const has = (test) => entries.some(test);
  return sortableTable(worstFirst, [
    { title: "Status", value: ({ result }) => gravityOf(result), cell: ({ result }) => statusBadge(result.status), style: "word" },
    { title: capitalised(report.noun), value: ({ result }) => result.name, cell: ({ result }) => resultLink(result), style: "path" },
    has(({ result }) => result.package) && { title: "Package", value: ({ result }) => result.package },
    { title: "Why", value: why, cell: (entry) => [entry.result.blame && paragraph(entry.result.blame), prose(why(entry))], style: "main" },
    has(({ result }) => result.shares.all > 0) && sharesColumn(({ result }) => result.shares),
    has(({ sites }) => sites.length > 0) && countColumn("Instructions affected", (entry) => entry.spoilt),
  ]);
}

/** Its marks are no stops for Tab, since the list below has the same links. */
function showMatrix(results) {
  const rows = new Map();
  for (const result of results) {
    const name = result.host ? `${result.scenario} on ${result.host}` : result.scenario;
    rows.set(name, [...(rows.get(name) ?? []), result]);
  }
  const targets = report.targets.filter((target) => results.some((result) => result.target === target));
  const mark = (result) => element("a", {
    class: `mark ${statuses[result.status].tone}`, href: addressOf({ result: result.id }), tabindex: -1,
    title: `${result.status} ${result.name}`,
  }, statuses[result.status].sign);
  return element("div", { id: "matrix", class: "scroll", tabindex: 0 }, element("table", {},
    element("thead", {}, element("tr", {}, ["", ...targets].map((target) => element("th", { scope: "col" }, target)))),
    element("tbody", {}, [...rows].map(([name, cells]) => element("tr", {}, element("th", { scope: "row" }, name),
      targets.map((target) => element("td", {}, cells.filter((result) => result.target === target).map(mark))))))));
}

function showDisagreements(title, axis, shown) {
  const disagreements = report.disagreements[axis].filter(({ results }) => results.some((result) => shown.has(result)));
  const nameOf = ({ results: [first] }) => ["scenario", "target", "engine", "debugger", "host"]
    .map((part) => part !== axis && first[part]).filter(Boolean).join(" ");
  const side = ({ right, praise }, result) => paragraph(statusBadge(result.status), " ",
    link({ result: result.id }, result[axis]), " ", faint(right.includes(result) ? praise : result.blame || prose(result.headline)));
  return disagreements.length > 0 && [element("h3", {}, title), element("div", { id: `${axis}s` }, sortableTable(disagreements, [
    { title: "Cell", value: nameOf, style: "path" },
    { title: "Outcomes", value: ({ right }) => right[0]?.[axis] ?? "", cell: (one) => one.results.map((result) => side(one, result)), style: "main" },
  ], `${axis}-`))];
}

function resultList() {
  const entries = matchingResults();
  const results = entries.map(({ result }) => result);
  const cells = results.filter((result) => result.engine);
  return [
    element("h2", { id: "list", tabindex: -1 },
      results.length < report.results.length && `${grouped(results.length)} of `, counted(report.results.length, report.noun)),
    cells.length > 1 && showMatrix(cells),
    showDisagreements("Where debuggers disagree", "debugger", new Set(results)),
    showDisagreements("Where hosts differ", "host", new Set(results)),
    entries.length > 0 && [cells.length > 1 && element("h3", {}, "Each result"), resultTable(entries)],
  ];
}

/** Those whose trouble no cause accounts for, which the list of causes would hide. */
function unexplainedFailures() {
  const isUnexplained = (result) => result.failures > 0 || result.status !== "FAIL" || result.sites.every(({ cause }) => isMild(cause));
  const entries = matchingResults().filter(({ result }) => hasFailed(result) && isUnexplained(result));
  const shown = 3;
  return entries.length > 0 && [
    element("h3", {}, `${counted(entries.length, report.noun)} with other trouble`),
    element("ul", { id: "trouble" }, entries.slice(0, shown).map(({ result }) => element("li", {},
      statusBadge(result.status), " ", resultLink(result), ": ", prose(result.headline.replace(`${result.scenario}: `, "")), result.blame && [". ", result.blame]))),
    entries.length > shown && paragraph(link({ view: "results" }, `and ${grouped(entries.length - shown)} more`)),
  ];
}
