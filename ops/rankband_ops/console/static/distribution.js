// A board's scores, with the bands that hold them side by side.

import { h } from "./dom.js";
import { counted, grouped } from "./format.js";
import { empty } from "./parts.js";

const COLOURS = 4;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const spanOf = (band) => sum(band.bars.map((bar) => bar.steps));
// The root keeps a crowd at one score from flattening all the rest.
const heightOf = (bar) => Math.sqrt(bar.entries / bar.steps);

export function distribution(bands) {
  if (!sum(bands.map((band) => band.entries))) {
    return empty("Nothing to draw", "The distribution appears with the first score.");
  }
  const tallest = Math.max(...bands.map((band) => Math.max(0, ...band.bars.map(heightOf))));
  const span = sum(bands.map(spanOf));
  const bar = (each) =>
    h(each.entries ? "i.filled" : "i", {
      title: `${grouped(each.low)} to ${grouped(each.high)}: ${counted(each.entries, "entry", "entries")}`,
      "--height": `${((100 * heightOf(each)) / tallest).toFixed(1)}%`,
    });
  // Half of the width is shared equally, so that one wild score cannot squeeze out a band.
  const column = (band, index) =>
    h(
      `div.band.colour-${index % COLOURS}`,
      { "--width": (100 / bands.length + (100 * spanOf(band)) / span).toFixed() },
      h("div.bars", band.bars.map(bar)),
      h("div.ends", [band.bars[0]?.low, band.bars.at(-1)?.high].map((s) => h("span", s && grouped(s)))),
      h("p", h("strong", `Band ${band.id}`), ` ${counted(band.entries, "entry", "entries")}`),
      h("p.nodes", band.nodes.map((node) => h("code", node))),
    );
  return [
    h("div.scroll", h("div.bands", bands.map(column))),
    h("p.caption", "Heights are the square root of entries per score. Each band has its own score scale."),
  ];
}
