// What the relay's transactions have paid, saved and lost in all.

import { el, figure, notice } from "./dom.js";
import { count, duration, eth, percent, toneOf, whole } from "./format.js";

/** @param {Schemas["LedgerTotals"]} totals */
export function showLedger(totals) {
  const { included, overdue, stranded, late } = totals;
  const saved = Number(totals.saved_wei);
  const atOnce = Number(totals.paid_wei) + saved;
  const ofIncluded = (/** @type {number} */ part) => `${whole(part)} of ${whole(included)}`;
  return [
    stranded > 0 &&
      notice("bad", `${count(stranded, "transaction")} stranded`, "The list says what each needs."),
    overdue > 0 && notice("warn", `${count(overdue, "transaction")} still out past the deadline`),
    el(
      "dl",
      "figures totals",
      figure("Net saving", eth(totals.saved_wei), toneOf(saved)),
      figure("Of the fees", atOnce > 0 ? percent((100 * saved) / atOnce) : "–", toneOf(saved)),
    ),
    el(
      "dl",
      "figures ledger",
      figure("Saved", eth(totals.gained_wei)),
      figure("Lost", eth(totals.lost_wei), totals.paid_more > 0 ? "bad" : ""),
      figure("Paid", eth(totals.paid_wei)),
      figure("Paid more", ofIncluded(totals.paid_more)),
      figure("Mean wait", included > 0 ? duration(totals.waited_s / included) : "–"),
      figure("Late", ofIncluded(late), late > 0 ? "bad" : ""),
      figure("Held", whole(totals.held)),
      figure("Sent, not yet included", whole(totals.sent)),
    ),
    el(
      "p",
      "hint",
      "Each saving or loss is against the first block after the transaction was handed over.",
    ),
  ];
}
