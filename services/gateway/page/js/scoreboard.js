// What following each policy would have saved.

import { byId, el, fill, notice, table } from "./dom.js";
import { duration, percent, policyName, toneOf, whole } from "./format.js";

const HEADINGS = ["Policy", "Requests", "Saved", "Beyond rank", "Mean wait", "Paid more", "Late"];

/** @param {Schemas["Score"]} score @returns {Cell[]} */
const row = (score) => [
  policyName(score.policy),
  whole(score.requests),
  [percent(score.saving_pct), toneOf(score.saving_pct)],
  (score.gap_to_rank_pp >= 0.05 ? "+" : "") + percent(score.gap_to_rank_pp, 1, " pp"),
  duration(score.mean_wait_s),
  percent(score.paid_more_pct, 0),
  percent(score.late_pct),
];

/** @param {Schemas["Score"][]} scores Those of one patience. */
export function showScores(scores) {
  const [board, [first]] = [byId("scoreboard", HTMLElement), scores];
  if (!first)
    return fill(
      board,
      notice("empty", "No scores to show", "A request is scored once its deadline has passed."),
    );
  const method =
    `One request at every block, with a deadline of ${duration(first.deadline_s)} and ${first.patience} patience, ` +
    `follows each policy's live decisions. The promised wait is ${duration(first.promised_wait_s)}. ` +
    "“Saved” is against submitting at once; “beyond rank” is against the rank rule at the same mean wait. " +
    "A policy is scored from when it had enough history.";
  fill(board, table("Scoreboard", HEADINGS, scores.map(row)), el("p", "hint", method));
}
