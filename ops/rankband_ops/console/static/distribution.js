// A board's scores, with the bands that hold them side by side.

import { h } from "./dom.js";
import { counted, grouped } from "./format.js";
import { empty, nodeTag } from "./parts.js";

const COLOURS = 4;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const bulkOf = (band) => band.bars.filter((bar) => !bar.is_far);
const spanOf = (band) => sum(bulkOf(band).map((bar) => bar.steps));
// The root keeps a crowd at one score from flattening all the rest.
const heightOf = (bar) => Math.sqrt(bar.entries / bar.steps);
const entriesText = (count) => counted(count, "entry", "entries");

export function distribution(bands) {
  if (!sum(bands.map((band) => band.entries))) {
    return empty("Nothing to draw", "The distribution appears with the first score.");
  }
  const tallest = Math.max(...bands.flatMap((band) => bulkOf(band).map(heightOf)));
  const span = sum(bands.map(spanOf));
  const bar = (each) =>
    h(each.is_far ? "i.far" : each.entries ? "i.filled" : "i", {
      title: `${grouped(each.low)} to ${grouped(each.high)}: ${entriesText(each.entries)}`,
      "--height": `${((100 * heightOf(each)) / tallest).toFixed(1)}%`,
    });
  const far = (each, at) =>
    each.is_far && h("p.far", `${grouped(each.entries)} far ${at ? `above, up to ${grouped(each.high)}` : `below, down to ${grouped(each.low)}`}`);
  const ends = (bars) => [bars[0]?.low, bars.at(-1)?.high];
  // Half of the width is shared equally, so that a wide band cannot squeeze out the others.
  const column = (band, index) =>
    h(
      `div.band.colour-${index % COLOURS}`,
      { "--width": (100 / bands.length + (100 * spanOf(band)) / span).toFixed() },
      h("div.bars", band.bars.map(bar)),
      h("div.ends", ends(bulkOf(band)).map((score) => h("span", score && grouped(score)))),
      h("p", h("strong", band.id === null ? "Archive" : `Band ${band.id}`), ` ${entriesText(band.entries)}`),
      band.bars.map(far),
      h("p.nodes", band.nodes.map(({ address, up }) => (up ? nodeTag(address) : nodeTag(address, "down", "bad")))),
    );
  return [
    h("div.scroll", h("div.bands", bands.map(column))),
    h("p.caption", "Heights are the square root of entries per score. Each band has its own score scale."),
  ];
}
