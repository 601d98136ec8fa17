// An audit's report: its totals, and each finding with its diff and gas.

import { badge, code, diff, disclosure, el, figure, list, notice, prose, table } from "./dom.js";
import { CONSENTS, fixPanel } from "./fix.js";
import { count, percent, sentence, signed, toneOf, whole, words } from "./format.js";
import { showProfile } from "./profile.js";
import { takeaway } from "./takeaway.js";

const OPEN_FINDINGS = 2;

/** @type {Record<Schemas["ProofResult"], [Tone, string]>} */
const PROOFS = {
  proved: ["good", "Proved"],
  bounded: ["", "Proved up to a bound"],
  unknown: ["warn", "Not proved"],
};

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/**
 * The recorded calls, or else one deployment plus `calls` calls, of which a function that succeeds once gets at most one.
 * @param {Schemas["Gas"]} gas
 * @param {number} calls
 */
function totalBefore(gas, calls) {
  if (gas.basis === "workload")
    return sum(gas.calls.map((call) => call.before * (call.count ?? 1)));
  const ones = gas.calls.filter((call) => call.once).length;
  const once = Math.min(1, calls / gas.calls.length);
  const each = (calls - ones * once) / (gas.calls.length - ones);
  return gas.deploy.before + sum(gas.calls.map((call) => call.before * (call.once ? once : each)));
}

/** @param {Schemas["Gas"]} gas */
function gasTable(gas) {
  const changed = gas.calls.filter((call) => call.before !== call.after);
  const rows = [{ function: "Deployment", ...gas.deploy }, ...changed].map(
    ({ function: name, before, after }) => {
      /** @type {Cell} */
      const change = [signed(after - before), toneOf(before - after)];
      return [name, whole(before), whole(after), change];
    },
  );
  return table("Gas", [`Gas on ${gas.measured_on}`, "Before", "After", "Change"], rows);
}

/** @param {Schemas["Finding"]} finding */
function evidence(finding) {
  const { gas, proof, break_even_calls: even } = finding;
  const repeated = gas?.calls.filter((call) => !call.once) ?? [];
  const side = sum(repeated.map((call) => call.before - call.after)) > 0 ? "from" : "up to";
  const needs = finding.needs.map((need) => CONSENTS[need].risk).join(" ");
  return [
    el("p", "", prose(sentence(finding.message))),
    finding.reason && notice("", `Why it is ${finding.status}`, prose(sentence(finding.reason))),
    proof && notice(...PROOFS[proof.result], prose(sentence(proof.detail))),
    needs && notice("warn", "It needs your consent", needs),
    finding.diff ? diff(finding.diff) : finding.excerpt && code(finding.excerpt.text.trim()),
    finding.status === "verified" &&
      finding.diff &&
      takeaway("This edit alone", `${finding.rule}.patch`, finding.diff),
    finding.counterexample && code(finding.counterexample),
    gas && gasTable(gas),
    el(
      "p",
      "hint",
      typeof even === "number" && `It pays ${side} about ${whole(even)} calls. `,
      finding.vendored && "This is in a bundled library. ",
      finding.origin === "model" && "A language model proposed it. ",
      el(
        "a",
        { href: `#patterns/${encodeURIComponent(finding.pattern)}` },
        `Pattern ${finding.pattern}`,
      ),
    ),
  ];
}

/** @param {Schemas["Finding"]} finding @param {number} index */
function entry(finding, index) {
  const { status, gas, proof } = finding;
  const verdict =
    status === "verified"
      ? badge("good", gas ? `Verified · saves ${whole(gas.saving)} gas` : "Verified")
      : badge(status === "rejected" ? "bad" : "warn", words(status));
  const proved = status === "verified" && proof && badge(...PROOFS[proof.result]);
  const name = [finding.contract, finding.function].filter(Boolean).join(".");
  const place = [name, `${finding.file}:${finding.line}`].filter(Boolean).join(" · ");
  const details = disclosure(
    [
      el("span", "badges", el("strong", "", words(finding.rule)), verdict, proved),
      el("span", "hint", place),
    ],
    () => evidence(finding),
  );
  details.open = index < OPEN_FINDINGS && status !== "rejected";
  return details;
}

/** @param {Schemas["Report"]} report */
function caveats({ contracts, notes = [], models, summary: { below_min_saving: slight } }) {
  const ofContracts = contracts.flatMap(
    ({ name, outcome, reason, code_match, not_exercised = [] }) => [
      reason && `${name} ${outcome === "failed" ? "failed" : "was skipped"}: ${reason}.`,
      code_match === "different" && `${name} does not compile to the code on chain.`,
      not_exercised.length > 0 &&
        `In ${name}, these never ran to success: ${not_exercised.join(", ")}.`,
    ],
  );
  const all = [
    ...ofContracts,
    slight > 0 && `Left out for saving too little: ${count(slight, "finding")}.`,
    ...notes,
    ...(models?.failures ?? []),
  ].flatMap((text) => (text ? prose(text) : []));
  return all.length > 0 && notice("", "Good to know", list(all));
}

/** @param {Schemas["Report"]} report */
function withoutFindings({ complete, summary }) {
  if (!complete) return notice("warn", "No findings in the part that was audited");
  return summary.below_min_saving > 0
    ? notice("empty", "Nothing worth changing", "All that was found saves too little.")
    : notice("empty", "No findings", "No rule found waste in this source.");
}

/** @param {Schemas["Report"]} report @param {Subject} [subject] Without it, no patch is offered. */
export function showReport(report, subject) {
  const { findings, summary, calls } = report;
  if (findings.length === 0 && !report.contracts.some(({ outcome }) => outcome === "audited")) {
    const why = report.contracts.length === 0 && "No contract in this source was deployed and run.";
    return [notice("bad", "Nothing was audited", why), caveats(report)];
  }
  const [gas, built] = [summary.gas, report.contracts[0]];
  const verified = findings.filter((finding) => finding.status === "verified").length;
  const kept = summary.gas_keeping_layout;
  return [
    !report.complete &&
      notice("warn", "This report is partial", "A budget ran out, or a contract was not run."),
    el(
      "dl",
      "figures totals",
      figure("Gas saved", gas ? whole(gas.saving) : "–", toneOf(gas?.saving ?? 0)),
      figure("Of the total", gas ? percent((100 * gas.saving) / totalBefore(gas, calls)) : "–"),
      figure("Findings verified", `${verified} of ${findings.length}`),
      figure("Functions run", `${summary.functions_exercised} of ${summary.functions}`),
    ),
    el(
      "p",
      "hint",
      gas &&
        (gas.basis === "workload"
          ? `All verified edits together, on recorded transactions of ${gas.measured_on}. `
          : `An estimate from made-up calls: all verified edits together, over one deployment and ${whole(calls)} calls of ${gas.measured_on}. `),
      kept && `Without those that move storage, ${whole(kept.saving)} gas. `,
      built &&
        `Built with solc ${built.compiler}, and run under ${built.fork} rules. A verified edit was tested against the original; only one marked as proved was also proved.`,
    ),
    report.profile && showProfile(report.profile, findings),
    findings.length === 0 && withoutFindings(report),
    subject && verified > 0 && fixPanel(report.patches ?? [], subject.sent),
    ...findings.map(entry),
    gas &&
      disclosure([el("strong", "", "All verified edits, measured together")], () => [
        gasTable(gas),
      ]),
    caveats(report),
  ];
}
