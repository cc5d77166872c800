// The reader's marks. The browser keeps each under the page's id, the case and its mask's version.
const pageId = document.querySelector("meta[name=generator]").dataset.id;

function markKey(item) {
  return `superunet ${pageId} ${item.view?.version} ${item.name}`;
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    $("storage").hidden = false;
  }
}

function loadMarks() {
  withStorage((storage) => {
    for (const item of cases) item.mark = storage.getItem(markKey(item));
  });
}

function toggleMark(item, mark) {
  item.mark = item.mark === mark ? null : mark;
  withStorage((storage) => (item.mark ? storage.setItem(markKey(item), mark) : storage.removeItem(markKey(item))));
  showMarks();
}

function csvCell(text) {
  // A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
  const safe = text.replace(/^('*[=+\-@\t\r])/, "'$1");
  return /[",;\t\n\r]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

$("save").addEventListener("click", () => {
  const rows = cases.map((item) => [item.name, item.mark ?? "", item.source ?? ""]);
  const text = [["case", "mark", "source"], ...rows].map((row) => row.map(csvCell).join(",") + "\n");
  const href = URL.createObjectURL(new Blob(text, { type: "text/csv" }));
  element("a", { href, download: "marks.csv" }).click();
});

// The same page may be open in another tab.
addEventListener("storage", () => {
  loadMarks();
  showMarks();
});
