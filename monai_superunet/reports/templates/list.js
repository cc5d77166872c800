// The list: searched, filtered and sorted over all cases, and drawn a batch at a time.
const BATCH = 60;
const body = $("cases").tBodies[0];
const byName = new Intl.Collator("en", { numeric: true }).compare;
let headings = [];
let listed = [];

function chooseClass() {
  headings = [...headingsOf((item) => item.values), ...headingsOf((item) => item.classes[$("class").value])];
  const refill = (select, options) => {
    const before = select.value;
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value, false, value === before)));
  };
  refill($("sort"), [
    ["", "Worst first"],
    ...["Case", ...headings].flatMap((heading) => [[`+${heading}`, `${heading}, ascending`], [`-${heading}`, `${heading}, descending`]]),
  ]);
  refill($("limit"), [["", "No limit"], ...headings.map((heading) => [heading, heading])]);
  const sorter = (heading) => {
    const click = () => {
      $("sort").value = ($("sort").value === `+${heading}` ? "-" : "+") + heading;
      update();
    };
    return element("th", { scope: "col", "data-heading": heading }, element("button", { type: "button", click }, heading));
  };
  $("cases").tHead.replaceChildren(element("tr", {}, sorter("Case"), element("th", { scope: "col" }, "Mark"), headings.map(sorter)));
  $("of-class").textContent = listing.classes.length > 1 ? `: ${$("class").value}` : "";
  $("histograms").replaceChildren(...headings.map((heading) => histogram(heading, limitTo)));
  update();
}

function limitTo(heading, from, to) {
  [$("limit").value, $("from").value, $("to").value] = [heading, from, to];
  update();
}

function isListed(item, words, show, limit, from, to) {
  const state = { all: true, flagged: item.flagged, unmarked: !item.mark }[show] ?? item.mark === show;
  const value = limit && valueOf(item, limit);
  item.text ??= [item.name, item.reason, ...item.tags].join(" ").toLowerCase();
  // An empty bound is NaN, which excludes nothing.
  const within = !limit || (value !== undefined && !(value < from) && !(value > to));
  return state && within && words.every((word) => item.text.includes(word));
}

function update() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const filters = [words, $("show").value, $("limit").value, $("from").valueAsNumber, $("to").valueAsNumber];
  listed = cases.filter((item) => isListed(item, ...filters));
  const [sign, heading] = [$("sort").value[0] === "-" ? -1 : 1, $("sort").value.slice(1)];
  // A case with no value goes last in either direction.
  const key = (item) => sign * (valueOf(item, heading) ?? sign * Number.MAX_VALUE);
  if (heading) listed.sort((one, other) => (heading === "Case" ? sign * byName(one.name, other.name) : key(one) - key(other)));
  for (const cell of $("cases").tHead.rows[0].cells) {
    cell.ariaSort = cell.dataset.heading === heading ? (sign > 0 ? "ascending" : "descending") : null;
  }
  for (const bound of document.querySelectorAll(".bound")) bound.hidden = !$("limit").value;
  const [some, all] = [listed, cases].map((list) => list.length.toLocaleString("en"));
  $("listed").textContent = listed.length ? `${some} of ${all} listed${heading ? "" : `, ${listing.order}`}.` : "No case matches.";
  body.replaceChildren();
  addRows(BATCH);
}

function addRows(count) {
  const first = body.rows.length;
  body.append(...listed.slice(first, first + count).map((item, index) => rowOf(item, first + index)));
  $("more").hidden = body.rows.length === listed.length;
  showMarks();
}

function rowOf(item, index) {
  const marker = (mark, text) => element("button", { type: "button", class: mark, click: () => toggleMark(item, mark) }, text);
  const cell = (heading) => {
    const sorted = heading === $("sort").value.slice(1) ? "sorted" : null;
    return element("td", { "data-heading": heading, class: sorted }, shown(heading, valueOf(item, heading)) || null);
  };
  const thumbnail = item.view && element("img", { loading: "lazy", alt: "", src: pictureOf(item, "small.jpg") });
  const name = element("div", {}, element("button", { type: "button" }, item.name));
  return element(
    "tr",
    { click: (event) => event.target.closest(".marks") || openViewer(listed, index) },
    element("td", { class: "case" }, element("div", {}, thumbnail, element("div", {}, name, remarks(item)))),
    element("td", { class: "marks" }, marker("accepted", "Accept"), marker("rejected", "Reject")),
    headings.map(cell),
  );
}

// A marked case stays in the list until the filter changes, so that a slip can be undone.
function showMarks() {
  const press = (buttons, item) => {
    for (const button of buttons) button.ariaPressed = item?.mark === button.className;
  };
  for (const row of body.rows) press(row.cells[1].children, listed[row.sectionRowIndex]);
  press([$("accept"), $("reject")], viewer.item);
  const count = (words, test) => element("span", {}, element("b", {}, cases.filter(test).length.toLocaleString("en")), ` ${words}`);
  $("counts").replaceChildren(
    count(cases.length === 1 ? "case" : "cases", () => true),
    ...(judged ? [count("flagged for review", (item) => item.flagged)] : []),
    count("accepted", (item) => item.mark === "accepted"),
    count("rejected", (item) => item.mark === "rejected"),
  );
}

const judged = cases.some((item) => item.flagged || "Uncertainty" in item.values);
if (!judged) $("show").querySelector("[value=flagged]").remove();
$("class").append(...listing.classes.map((name) => new Option(name, name)));
$("class-control").hidden = listing.classes.length < 2;
$("distributions").hidden = cases.length < 2;
$("distributions").open = innerWidth > 768 && cases.length >= 10;
$("class").addEventListener("input", chooseClass);
$("limit").addEventListener("input", () => limitTo($("limit").value, "", ""));
for (const id of ["search", "show", "sort", "from", "to"]) $(id).addEventListener("input", update);
$("more").addEventListener("click", () => {
  const first = body.rows.length;
  addRows(BATCH);
  body.rows[first].querySelector("button").focus();
});
$("viewer").addEventListener("close", () => {
  // The reader goes on from the case last seen, unless that would take a great many rows.
  const missing = viewer.index + 1 - body.rows.length;
  if (missing > 0 && missing < 10 * BATCH) addRows(missing);
  body.rows[viewer.index]?.querySelector("button").focus();
});
loadMarks();
chooseClass();
