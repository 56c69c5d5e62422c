// Reads what page_data.cpp wrote. The index is unpacked at once, and a detail when it is opened.

const report = {};

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) {
    bytes[at] = text.charCodeAt(at);
  }
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function readShares([proved, wrong, reasons]) {
  const unchecked = sum(reasons, ([, instructions]) => instructions);
  return { proved, wrong, unchecked, reasons, all: proved + wrong + unchecked };
}

function readResult(
  [scenario, target, engine, debuggerName, host, status, headline, blame, packageName, rerun, checked, shares,
   failures, functions], id) {
  const name = engine ? [scenario, target, engine, debuggerName].filter(Boolean).join(" ") : scenario;
  return {
    id, scenario, target, engine, debugger: debuggerName, host, status, headline, blame, package: packageName,
    rerun, checked, shares: readShares(shares), failures, functions, name: host ? `${name} on ${host}` : name, sites: [],
  };
}

/** A site is a cause's part in one result. `rows` are those of its findings that are listed. */
function readSite(cause, [resultId, findings, functions, instructions, rows]) {
  const site = { cause, result: report.results[resultId], findings, functions, instructions };
  site.rows = rows.map(([number, name, symbol, findingCode, message, offset, spoilt]) =>
    ({ site, number, name, symbol, code: findingCode, message, offset, instructions: spoilt }));
  site.result.sites.push(site);
  return site;
}

function readCause([causeCode, severity, isKnown, title, owner, isSystems, readers, next, sites], id) {
  const cause = { id, code: causeCode, severity, isKnown, title, owner, isSystems, readers, next };
  cause.sites = sites.map((site) => readSite(cause, site));
  cause.target = cause.sites[0].result.target;
  return cause;
}

function readDisagreement([all, right, praise]) {
  return { results: all.map((id) => report.results[id]), right: right.map((id) => report.results[id]), praise };
}

async function readIndex() {
  const [verdict, shares, coverage, targets, results, causes, explanations, debuggers, hosts] = await unpack("index");
  Object.assign(report, { verdict, shares: readShares(shares), coverage, targets, results: results.map(readResult) });
  report.causes = causes.map(readCause);
  report.explanations = new Map(explanations.map(([name, summary, example, why, mend]) =>
    [name, { summary, example, why, mend }]));
  report.disagreements = { debugger: debuggers.map(readDisagreement), host: hosts.map(readDisagreement) };
  report.isAudit = report.results.every((result) => !result.engine);
  report.noun = report.isAudit ? "file" : "result";
}

let directory;

/** Undefined for a detail that was left out. */
async function readDetail(key) {
  directory ??= await unpack("directory");
  const part = directory.findIndex((keys) => keys.includes(key));
  return part < 0 ? undefined : (await unpack(`part${part}`))[directory[part].indexOf(key)];
}

const findingKey = (row) => `${row.site.result.id}.${row.number}`;

async function readFunctions(result) {
  return (await readDetail(`${result.id}.f`))?.map(
    ([name, start, size, checked, unchecked, neverRan, offsets, suggestion]) =>
      ({ name, start, size, checked, unchecked, neverRan, offsets, suggestion }));
}
