// A table that sorts by any column, a page at a time.

const rowsPerPage = 50;

function pager(page, count, parameter) {
  const pages = Math.ceil(count / rowsPerPage);
  const step = (id, text, to) => (to === page || to < 1 || to > pages
    ? faint(text) : element("a", { id: `${parameter}-${id}`, href: changed({ [parameter]: to }) }, text));
  const shown = `${grouped((page - 1) * rowsPerPage + 1)}–${grouped(Math.min(count, page * rowsPerPage))}`;
  return pages > 1 && element("nav", { class: "pager", "aria-label": "Pages" },
    step("first", "First", 1), step("previous", "Previous", page - 1),
    element("span", {}, `${shown} of ${grouped(count)}`),
    step("next", "Next", page + 1), step("last", "Last", pages));
}

/**
 * A column has a `title`, a `value` to sort by, and perhaps a `cell` to show in its place. The first
 * click puts the largest `isCount` first. `prefix` tells apart the tables of one view in the address.
 */
function sortableTable(items, allColumns, prefix = "") {
  const columns = allColumns.filter(Boolean);
  const [sortParameter, pageParameter] = [`${prefix}sort`, `${prefix}page`];
  const order = here().get(sortParameter) ?? "";
  const nameOf = (column) => column.title.toLowerCase().replaceAll(/\W+/g, "-");
  const sorted = columns.find((column) => nameOf(column) === order.replace(/^-/, ""));
  const sign = order.startsWith("-") ? -1 : 1;
  const rows = !sorted ? items : items.map((item) => [sorted.value(item), item])
    .sort(([one], [other]) => sign * ((one > other) - (one < other))).map(([, item]) => item);
  const page = Math.max(1, Math.min(Math.ceil(rows.length / rowsPerPage), parseInt(here().get(pageParameter)) || 1));

  const heading = (column) => {
    const descends = column === sorted ? sign > 0 : column.isCount;
    const address = changed({ [sortParameter]: (descends ? "-" : "") + nameOf(column), [pageParameter]: "" });
    return element("th", {
      scope: "col", class: column.isCount ? "count" : column.style,
      "aria-sort": column === sorted && (sign > 0 ? "ascending" : "descending"),
    }, element("a", { id: `${sortParameter}-${nameOf(column)}`, href: address }, column.title));
  };
  const cell = (item, column) =>
    element("td", { class: column.isCount ? "count" : column.style, "data-title": column.title },
      column.cell ? column.cell(item) : column.isCount ? grouped(column.value(item)) : column.value(item));
  return [
    element("table", { class: "records" },
      element("thead", {}, element("tr", {}, columns.map(heading))),
      element("tbody", {}, rows.slice((page - 1) * rowsPerPage, page * rowsPerPage).map((item) =>
        element("tr", {}, columns.map((column) => cell(item, column)))))),
    pager(page, rows.length, pageParameter),
  ];
}

const countColumn = (title, value) => ({ title, value, isCount: true });

/** "a, b and 7 more", where `more` makes the last part. */
function firstFew(items, shown, show, more, total = items.length) {
  const rest = total - Math.min(shown, items.length);
  return [separated(items.slice(0, shown).map(show)), rest > 0 && [" and ", more(`${grouped(rest)} more`)]];
}
