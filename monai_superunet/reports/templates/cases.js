// The cases, and helpers for the other scripts. Users' text is only ever added as text nodes.
const $ = (id) => document.getElementById(id);
const listing = JSON.parse($("listing").textContent);
const cases = listing.cases;
const decimals = new Map();

function element(tag, attributes = {}, ...children) {
  const made = ["svg", "g", "rect", "title"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value != null) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child != null));
  return made;
}

// A case's value under a heading: its own, or else that of the class in view.
function valueOf(item, heading) {
  return item.values[heading] ?? item.classes[$("class").value]?.[heading];
}

function headingsOf(pick) {
  const found = new Set();
  for (const item of cases) for (const heading in pick(item)) found.add(heading);
  return [...found];
}

// A column has one number of decimals, enough for about four figures of its largest value.
for (const item of cases) {
  for (const values of [item.values, ...Object.values(item.classes)]) {
    for (const [heading, value] of Object.entries(values)) {
      const known = decimals.get(heading) ?? { largest: 0, whole: true };
      known.largest = Math.max(known.largest, Math.abs(value));
      known.whole &&= Number.isInteger(value);
      decimals.set(heading, known);
    }
  }
}
for (const known of decimals.values()) {
  const power = Math.floor(Math.log10(known.largest || 1));
  const digits = known.whole ? 0 : Math.max(0, power < -1 ? Math.min(2 - power, 8) : Math.min(3, 3 - power));
  known.format = new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function shown(heading, value) {
  return value === undefined ? "" : decimals.get(heading).format.format(value);
}

function pictureOf(item, ending) {
  // The version keeps a browser from showing the picture of an earlier mask.
  return `${listing.views}/${item.view.id}.${ending}?${item.view.version}`;
}

function remarks(item) {
  return [
    item.flagged ? element("span", { class: "tag flagged" }, "Flagged") : null,
    ...item.tags.map((tag) => element("span", { class: "tag" }, tag)),
    item.reason ? element("p", { class: "reason" }, item.reason) : null,
  ];
}
