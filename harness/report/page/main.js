// Draws the view that the address names, whenever it changes.

const lists = {
  causes: { draw: causeList, menus: ["target"] },
  packages: { draw: packageList, menus: ["target"] },
  results: { draw: resultList, menus: ["target", "status", "engine", "debugger", "host"] },
};

// The lists share these, so that the search box stays in the page while they change.
const listParts = { summary: element("div"), menus: element("span", { class: "menus" }), list: element("div") };
const listCard = card("", element("div", { class: "filters", role: "search" }, searchBox, listParts.menus), listParts.list);

function verdictCard() {
  const { verdict, results, shares, coverage } = report;
  const tally = Object.keys(statuses).map((status) => {
    const count = results.filter((result) => result.status === status).length;
    return count > 0 && link({ view: "results", status }, `${grouped(count)} ${status}`);
  });
  return card("",
    element("h2", { id: "verdict" }, badge(statuses[verdict].tone, verdict === "UNSUPPORTED" ? "NOTHING CHECKED" : verdict), " ",
      results.length === 1 ? resultLink(results[0]) : [`${counted(results.length, report.noun)}: `, separated(tally)]),
    results.length === 1 && paragraph(prose(results[0].headline)),
    showShares(shares, report.isAudit),
    coverage !== null && paragraph(faint(`${coverage}% of the chosen code was checked, whether it ran or not.`)),
    results.length > 1 && unexplainedFailures());
}

/** Many results and no finding: the page opens on the results. */
const isPlainRun = () => report.causes.length === 0 && report.results.length > 1;

function listView(name) {
  if (!Object.hasOwn(lists, name)) {
    return undefined;
  }
  const tab = !here().has("view") && isPlainRun() ? "results" : name;
  searchBox.value = here().get("text") ?? "";
  refill(listParts.summary, name === "causes" && verdictCard());
  refill(listParts.menus, filterMenus(lists[tab].menus));
  refill(listParts.list, lists[tab].draw());
  return { tab, title: "", isList: true, content: [listParts.summary, listCard] };
}

async function currentView() {
  const state = here();
  const view = state.has("finding") ? await findingView(state.get("finding"))
    : state.has("cause") ? causeView(Number(state.get("cause")))
    : state.has("result") ? await resultView(Number(state.get("result")))
    : listView(state.get("view") ?? "causes");
  return view ?? {
    title: "Not in this report",
    content: card("Not in this report", paragraph("The link may be from another report. ", link({}, "See the causes"), ".")),
  };
}

function drawHeader({ tab = "causes", trail, isList }) {
  const isSingle = report.results.length === 1;
  const tabLink = (name, view, text) =>
    fill(link(view, text), { id: `tab-${name}`, "aria-current": name === tab && "page" }, []);
  refill(document.getElementById("top"),
    isList && element("button", { class: "skip", click: () => (document.querySelector("#list ~ table tbody a") ?? document.getElementById("list")).focus() }, "Skip to the list"),
    element("h1", {}, "jitrig"),
    element("nav", { "aria-label": "Views" },
      tabLink("causes", isPlainRun() ? { view: "causes" } : {}, "Causes"),
      report.results.some((result) => result.package) && !isSingle && tabLink("packages", { view: "packages" }, "Packages"),
      tabLink("results", isSingle ? { result: 0 } : { view: "results" }, isSingle ? "Details" : capitalised(`${report.noun}s`))),
    trail && element("nav", { class: "trail", "aria-label": "Above this" }, separated(trail, " › ")));
}

/** Sorting, paging and filtering stay in a view. */
const viewIdentity = () => ["view", "cause", "file", "finding", "result"].map((name) => here().get(name)).join();
let shownIdentity;
let newestDrawing = 0;

/** Tells a screen reader, or a test, that the view is that of the address. */
const noteDrawn = () => fill(document.getElementById("view"), { "aria-busy": "false", "data-address": location.hash }, []);

function placeReader(main, focusedId) {
  const isNewView = viewIdentity() !== shownIdentity;
  const control = !isNewView && focusedId && document.getElementById(focusedId);
  const heading = main.querySelector("h2");
  if (control) {
    control.focus({ preventScroll: true });
  } else if (shownIdentity !== undefined) {
    fill(heading, { tabindex: -1 }, []).focus({ preventScroll: true });
  }
  if (history.state) {
    scrollTo(0, history.state.scroll);
  } else if (isNewView) {
    scrollTo(0, 0);
  } else if (/page-\w+$/.test(focusedId)) {
    (control || heading).closest("section").scrollIntoView();
  }
  const line = main.querySelector(".listing [aria-current=true]");
  line?.closest(".scroll").scrollTo(0, line.offsetTop - 120);
  shownIdentity = viewIdentity();
}

async function draw() {
  const main = document.getElementById("view");
  const drawing = ++newestDrawing;
  const focusedId = document.activeElement.id;
  main.setAttribute("aria-busy", true);
  const view = await currentView();
  if (drawing !== newestDrawing) {
    return;
  }
  drawHeader(view);
  if (!view.isList || !listCard.isConnected) {
    refill(main, view.content);
  }
  document.title = harmless([view.title, `jitrig ${report.verdict}`].filter(Boolean).join(" · "));
  placeReader(main, focusedId);
  noteDrawn();
}

async function start() {
  await readIndex();
  // A view is drawn too late for the browser to go back to its place in it.
  history.scrollRestoration = "manual";
  const notePlace = () => history.replaceState({ scroll: scrollY }, "");
  addEventListener("click", notePlace, true);
  addEventListener("scrollend", notePlace);
  addEventListener("hashchange", draw);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && searchBox.isConnected && !event.target.matches("input, select")) {
      event.preventDefault();
      searchBox.focus();
    }
  });
  await draw();
}

start().catch((error) => refill(document.getElementById("view"),
  card("This report cannot be shown", paragraph(`It is cut short, or the browser is older than 2023: ${error}`))));
