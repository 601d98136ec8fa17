// The gas that a contract's real transactions used, beside each line of its source.

import { badge, disclosure, el, table } from "./dom.js";
import { count, percent, whole, words } from "./format.js";

const HEADINGS = ["Line", "Source", "Gas", "Share"];
/** A line with this share of the contract's own gas is highlighted. */
const HOT_PCT = 10;

/** @param {string} file @param {Schemas["LineProfile"]} profile @param {Schemas["Finding"][]} findings */
function listing(file, { lines, own_gas }, findings) {
  const own = lines.filter((one) => one.file === file);
  const rows = own
    .sort((a, b) => Number(a.line) - Number(b.line))
    .map(({ line, text, gas }) => {
      const share = (100 * gas) / own_gas;
      const here = findings.filter((one) => one.file === file && one.line === line);
      const marks = [...new Set(here.map(({ rule }) => rule))].map((rule) =>
        badge("good", words(rule)),
      );
      /** @type {Tone} */
      const tone = share >= HOT_PCT ? "warn" : "";
      /** @type {Cell[]} */
      const figures = [
        [whole(gas), tone],
        [percent(share), tone],
      ];
      return [String(line), el("span", "badges", el("code", "", text), ...marks), ...figures];
    });
  return el("div", "listing", el("h3", "", file), table(`Gas in ${file}`, HEADINGS, rows));
}

/** Files come in the order of their costliest lines. @param {Schemas["LineProfile"]} profile @param {Schemas["Finding"][]} findings */
export function showProfile(profile, findings) {
  const { transactions, gas, own_gas, lines } = profile;
  const files = new Set(lines.flatMap(({ file }) => file ?? []));
  const verified = findings.filter(({ status }) => status === "verified");
  const unplaced = lines.reduce((rest, line) => rest - (line.file ? line.gas : 0), own_gas);
  return disclosure([el("strong", "", "Where the gas goes")], () => [
    el(
      "p",
      "",
      `${count(transactions, "sampled transaction")} used ${whole(gas)} gas. `,
      `This source used ${whole(own_gas)} of it, before refunds, and shares are of that. `,
      "A badge marks a line with a verified finding.",
    ),
    ...[...files].map((file) => listing(file, profile, verified)),
    unplaced > 0 &&
      el("p", "hint", `The compiler's own code and lines not shown used ${whole(unplaced)} gas.`),
  ]);
}
