// One case at full size. Masks are layers, drawn over the image at the screen's resolution.
const viewer = { list: [], index: 0, item: null, slice: 0, mask: true, zoom: false, focus: [0.5, 0.5] };
const pictures = new Map();
const scratch = [element("canvas"), element("canvas")];

function openViewer(list, index) {
  if (index < 0 || index >= list.length) return;
  const item = list[index];
  Object.assign(viewer, { list, index, item, slice: item.view?.start ?? 0, zoom: false });
  $("name").textContent = item.name;
  $("place").textContent = `${index + 1} of ${list.length}`;
  $("previous").disabled = index === 0;
  $("next").disabled = index === list.length - 1;
  $("slices").hidden = !item.view?.slices;
  $("slice").max = (item.view?.slices ?? 1) - 1;
  const layers = item.view?.layers ?? [];
  const titles = { mask: "Prediction", reference: "Reference" };
  const pane = (layer) =>
    element(
      "figure",
      {},
      element("canvas", { "data-layer": layer, role: "img", "aria-label": `The image with its ${layer}` }),
      layers.length > 1 ? element("figcaption", {}, titles[layer]) : null,
    );
  $("panes").replaceChildren(...layers.map(pane));
  $("facts").replaceChildren(facts(item));
  if (!$("viewer").open) $("viewer").showModal();
  if (!$("viewer").contains(document.activeElement) || document.activeElement.disabled) $("viewer").focus();
  showMarks();
  draw();
}

function facts(item) {
  const row = ([heading, value]) => element("tr", {}, element("td", {}, heading), element("td", {}, shown(heading, value)));
  const table = (values) => element("table", {}, Object.entries(values ?? {}).map(row));
  const classes = listing.classes.flatMap((name, index) => [
    element("h3", {}, element("span", { class: "swatch", style: `background: ${listing.colours[index]}` }), name),
    table(item.classes[name]),
  ]);
  return element("div", {}, remarks(item), table(item.values), classes, element("p", { class: "note" }, item.source));
}

function load(address) {
  const picture = pictures.get(address) ?? element("img", { src: address, load: draw, error: draw });
  // Only the most recent are kept, so memory stays flat however many cases are opened.
  pictures.delete(address);
  pictures.set(address, picture);
  if (pictures.size > 18) pictures.delete(pictures.keys().next().value);
  return picture;
}

function sheetsOf(item, slice) {
  const sheet = Math.floor(slice / (item.view.perSheet ?? 1));
  const layers = item.view.layers.map((layer) => [layer, load(pictureOf(item, `${layer}${sheet}.png`))]);
  return { image: load(pictureOf(item, `image${sheet}.jpg`)), ...Object.fromEntries(layers) };
}

function draw() {
  const { item, slice } = viewer;
  $("mask").ariaPressed = viewer.mask;
  $("zoom").ariaPressed = viewer.zoom;
  $("panes").classList.toggle("zoomed", viewer.zoom);
  if (!$("viewer").open || !item.view) return;
  $("slice").value = slice;
  $("slice-number").textContent = `Slice ${slice + 1} of ${item.view.slices}`;
  const sheets = sheetsOf(item, slice);
  const ready = Object.values(sheets).every((picture) => picture.complete);
  $("panes").ariaBusy = !ready;
  if (!ready) return;
  for (const canvas of $("panes").querySelectorAll("canvas")) drawPane(canvas, sheets.image, sheets[canvas.dataset.layer]);
  const coming = viewer.list[viewer.index + 1];
  if (coming?.view) sheetsOf(coming, coming.view.start ?? 0);
}

function drawPane(canvas, image, layer) {
  const { view } = viewer.item;
  const [across, down] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  const [pen, tint, inner] = [canvas, ...scratch].map((one) => Object.assign(one, { width: across, height: down }).getContext("2d"));
  Object.assign(pen, { font: `${14 * devicePixelRatio}px system-ui, sans-serif`, fillStyle: "#fff", textAlign: "center", textBaseline: "middle" });
  if (!image.naturalWidth || !layer.naturalWidth) return pen.fillText("Keep this page with its overlays folder.", across / 2, down / 2);

  const aspect = view.aspect ?? view.size[0] / view.size[1];
  const width = Math.min(across, down * aspect) * (viewer.zoom ? 3 : 1);
  const offset = (room, side, focus) => (room - side) * (side > room ? focus : 0.5);
  const from = [0, (viewer.slice % (view.perSheet ?? 1)) * view.size[1], ...view.size];
  const to = [offset(across, width, viewer.focus[0]), offset(down, width / aspect, viewer.focus[1]), width, width / aspect];
  pen.imageSmoothingQuality = "high";
  pen.drawImage(image, ...from, ...to);
  if (viewer.mask) {
    // A page opened from a file may not read pixels, so the outline is the layer less its erosion.
    tint.imageSmoothingEnabled = width < view.size[0];
    tint.drawImage(layer, ...from, ...to);
    inner.drawImage(tint.canvas, 0, 0);
    inner.globalCompositeOperation = "destination-in";
    const line = Math.round(devicePixelRatio);
    for (const shift of [[line, 0], [-line, 0], [0, line], [0, -line]]) inner.drawImage(tint.canvas, ...shift);
    Object.assign(tint, { globalCompositeOperation: "destination-out", globalAlpha: 0.7 }).drawImage(inner.canvas, 0, 0);
    pen.drawImage(tint.canvas, 0, 0);
  }
  const margin = 14 * devicePixelRatio;
  const places = [[margin, down / 2], [across / 2, margin], [across - margin, down / 2], [across / 2, down - margin]];
  Object.assign(pen, { shadowColor: "#000", shadowBlur: 4 });
  [...(view.sides ?? "")].forEach((letter, side) => pen.fillText(letter, ...places[side]));
}

function change(state) {
  Object.assign(viewer, state);
  viewer.slice = Math.max(0, Math.min(viewer.slice, (viewer.item.view?.slices ?? 1) - 1));
  draw();
}

function focusOf(event) {
  const box = event.target.getBoundingClientRect();
  return [event.offsetX / box.width, event.offsetY / box.height].map((share) => Math.max(0, Math.min(1, share)));
}

const actions = {
  previous: () => openViewer(viewer.list, viewer.index - 1),
  next: () => openViewer(viewer.list, viewer.index + 1),
  close: () => $("viewer").close(),
  accept: () => toggleMark(viewer.item, "accepted"),
  reject: () => toggleMark(viewer.item, "rejected"),
  mask: () => change({ mask: !viewer.mask }),
  zoom: () => change({ zoom: !viewer.zoom, focus: [0.5, 0.5] }),
};
for (const [id, action] of Object.entries(actions)) $(id).addEventListener("click", action);

addEventListener("keydown", (event) => {
  if (!$("viewer").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = {
    arrowleft: actions.previous,
    arrowright: actions.next,
    arrowup: () => change({ slice: viewer.slice + 1 }),
    arrowdown: () => change({ slice: viewer.slice - 1 }),
    a: actions.accept,
    r: actions.reject,
    m: actions.mask,
    z: actions.zoom,
  }[event.key.toLowerCase()];
  if (!action || (["ArrowUp", "ArrowDown"].includes(event.key) && $("slices").hidden)) return;
  event.preventDefault();
  action();
});

// A touchpad sends many small movements, and a wheel one large one for each notch.
let scrolled = 0;
$("panes").addEventListener("wheel", (event) => {
  if (event.ctrlKey || $("slices").hidden) return;
  event.preventDefault();
  scrolled += event.deltaMode ? 30 * event.deltaY : event.deltaY;
  if (Math.abs(scrolled) < 30) return;
  change({ slice: viewer.slice - Math.sign(scrolled) });
  scrolled = 0;
}, { passive: false });
$("slice").addEventListener("input", () => change({ slice: $("slice").valueAsNumber }));
$("panes").addEventListener("click", (event) => change({ zoom: !viewer.zoom, focus: focusOf(event) }));
$("panes").addEventListener("pointermove", (event) => viewer.zoom && change({ focus: focusOf(event) }));
addEventListener("resize", draw);
