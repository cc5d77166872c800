// The distribution of each measure over all cases, with the flagged ones in orange.
function histogram(heading, choose) {
  const points = cases
    .map((item) => ({ value: valueOf(item, heading), flagged: item.flagged }))
    .filter((point) => point.value !== undefined)
    .sort((one, other) => one.value - other.value);
  const at = (place) => points[place].value;
  const last = points.length - 1;
  const [low, high] = [at(0), at(last)];
  const median = (at(Math.floor(last / 2)) + at(Math.ceil(last / 2))) / 2;
  const fine = Math.min(24, Math.max(8, Math.ceil(2 * Math.sqrt(points.length))));
  const whole = decimals.get(heading).whole;
  // Whole numbers get bins of a whole width, so that each spans equally many of them.
  const width = whole ? Math.ceil((high - low + 1) / fine) : (high - low) / fine || 1;
  const count = whole ? Math.ceil((high - low + 1) / width) : high > low ? fine : 1;
  const bins = Array.from({ length: count }, () => []);
  for (const point of points) bins[Math.min(count - 1, Math.floor((point.value - low) / width))].push(point);
  const tallest = Math.max(...bins.map((bin) => bin.length));
  const step = 160 / count;

  const bars = bins.map((bin, index) => {
    if (!bin.length) return null;
    const [from, to] = [bin[0].value, bin.at(-1).value];
    const rect = (height, more) => element("rect", { x: index * step, y: 44 - height, width: step - 1, height, ...more });
    // One case among thousands must still be seen.
    const heightOf = (number) => (number ? Math.max(2, (44 * number) / tallest) : 0);
    return element(
      "g",
      { click: () => choose(heading, from, to) },
      element("title", {}, `${shown(heading, from)} to ${shown(heading, to)}: ${bin.length}`),
      rect(44, { fill: "transparent" }),
      rect(heightOf(bin.length)),
      rect(heightOf(bin.filter((point) => point.flagged).length), { class: "flagged" }),
    );
  });
  const note = (...texts) => element("div", { class: "note" }, texts.map((text) => element("span", {}, text)));
  return element(
    "figure",
    {},
    element("figcaption", {}, heading),
    element("svg", { viewBox: "0 0 160 44", role: "img", "aria-label": `Histogram of ${heading}` }, bars),
    note(shown(heading, low), shown(heading, high)),
    note(`median ${shown(heading, median)}`),
    points.length < cases.length ? note(`in ${points.length} of ${cases.length} cases`) : null,
  );
}
