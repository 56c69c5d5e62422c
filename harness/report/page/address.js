// The address's fragment is all the state there is, so every view is a link.

const filterNames = ["text", "severity", "reader", "target", "producer", "state", "package", "status", "engine",
                     "debugger", "host"];

const here = () => new URLSearchParams(location.hash.slice(1));

function withChanges(parameters, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined || value === "") {
      parameters.delete(name);
    } else {
      parameters.set(name, value);
    }
  }
  return `#${parameters}`;
}

/** This view, changed. */
const changed = (changes) => withChanges(here(), changes);

/** Another view, under the same filters. */
const addressOf = (view) =>
  withChanges(new URLSearchParams([...here()].filter(([name]) => filterNames.includes(name))), view);

const link = (view, ...children) => element("a", { href: addressOf(view) }, children);
const causeLink = (cause, ...children) => link({ cause: cause.id + 1 }, children);
const resultLink = (result) => link({ result: result.id }, result.name);

function findingLink(row) {
  const name = row.name ? code(row.name) : row.message;
  return link({ finding: findingKey(row) }, name);
}
