// What the search and the menus let through.

const causeFilters = {
  severity: (cause) => [cause.severity],
  reader: (cause) => cause.readers,
  producer: (cause) => [cause.owner],
  state: (cause) => [cause.isKnown ? "known" : "new"],
};
const resultFilters = Object.fromEntries(["target", "package", "status", "engine", "debugger", "host"]
  .map((name) => [name, (result) => [result[name]]]));

const activeFilters = () => filterNames.filter((name) => here().get(name));

/** Asks the address once, and not for each of many rows. */
function currentFilter() {
  const state = here();
  const passes = (filters) => {
    const wanted = Object.entries(filters).filter(([name]) => state.get(name))
      .map(([name, valuesOf]) => [valuesOf, state.get(name)]);
    return (item) => wanted.every(([valuesOf, value]) => valuesOf(item).includes(value));
  };
  return {
    words: (state.get("text") ?? "").toLowerCase().split(/\s+/).filter(Boolean),
    passesCause: passes(causeFilters),
    passesResult: passes(resultFilters),
    isOnCauses: Object.keys(causeFilters).some((name) => state.get(name)),
  };
}

function wordsMissingFrom(words, ...texts) {
  const text = words.length > 0 && texts.join(" ").toLowerCase();
  return words.filter((word) => !text.includes(word));
}

/** The part of a site that passes, if any. Each word may be the cause's, the file's or a function's. */
function narrowSite(site, filter) {
  const { cause, result } = site;
  if (!filter.passesCause(cause) || !filter.passesResult(result)) {
    return undefined;
  }
  const words = wordsMissingFrom(filter.words, cause.title, cause.code, cause.owner, result.name, result.package);
  if (words.length === 0) {
    return site;
  }
  const rows = site.rows.filter((row) => wordsMissingFrom(words, row.name, row.symbol, row.code, row.message).length === 0);
  return rows.length === 0 ? undefined : {
    cause, result, rows, findings: rows.length, functions: distinct(rows.map((row) => row.name)).length,
    instructions: sum(rows, (row) => row.instructions),
  };
}

const narrowSites = (sites, filter) => sites.map((site) => narrowSite(site, filter)).filter(Boolean);

function totalsOf(sites) {
  return {
    sites, findings: sum(sites, (site) => site.findings), functions: sum(sites, (site) => site.functions),
    instructions: sum(sites, (site) => site.instructions),
    packages: distinct(sites.map((site) => site.result.package)),
  };
}

function matchingCauses() {
  const filter = currentFilter();
  return report.causes.map((cause) => ({ cause, ...totalsOf(narrowSites(cause.sites, filter)) }))
    .filter(({ sites }) => sites.length > 0);
}

function matchingResults() {
  const filter = currentFilter();
  const matchesItself = (result) => !filter.isOnCauses && filter.passesResult(result) &&
    wordsMissingFrom(filter.words, result.name, result.package, result.headline).length === 0;
  return report.results.map((result) => ({ result, sites: narrowSites(result.sites, filter) }))
    .filter(({ result, sites }) => sites.length > 0 || matchesItself(result));
}

function filterMenu(name, items, valuesOf) {
  const chosen = here().get(name) ?? "";
  const values = distinct([...items.flatMap(valuesOf), chosen]).sort();
  const label = name === "state" ? "new or known" : `every ${name}`;
  const select = element("select", {
    id: `filter-${name}`, "aria-label": name === "state" ? label : name, class: chosen && "chosen",
    change: () => location.assign(changed({ [name]: select.value, page: "" })),
  }, element("option", { value: "" }, label), values.map((value) => element("option", {}, value)));
  values.forEach((value, index) => { select.options[index + 1].value = value; });
  select.value = chosen;
  return (values.length > 1 || chosen) && select;
}

/** One box serves every view, so that a new view does not interrupt typing. */
const searchBox = element("input", {
  id: "search", type: "search", "aria-label": "Search", "aria-keyshortcuts": "/",
  placeholder: "Search files, packages, functions and faults",
  input: () => {
    // A search is one step back, however many letters it has.
    const address = changed({ text: searchBox.value, page: "" });
    if (here().has("text")) {
      location.replace(address);
    } else {
      location.assign(address);
    }
  },
});

const clearingLink = (text) =>
  element("a", { href: changed(Object.fromEntries([...filterNames, "page"].map((name) => [name, ""]))) }, text);

function filterMenus(resultMenus) {
  const isShown = (name) => resultMenus.includes(name) || here().get(name);
  return [
    Object.entries(causeFilters).map(([name, valuesOf]) => filterMenu(name, report.causes, valuesOf)),
    Object.entries(resultFilters).filter(([name]) => isShown(name))
      .map(([name, valuesOf]) => filterMenu(name, report.results, valuesOf)),
    activeFilters().length > 0 && clearingLink("Clear"),
  ];
}
