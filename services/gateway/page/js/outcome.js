// Follows one audit, and shows how far it has come.

import { ApiError, call } from "./api.js";
import { el, failure, fill, notice } from "./dom.js";
import { eth, sentence, whole } from "./format.js";
import { poll } from "./poll.js";
import { showReport } from "./report.js";

const PAUSE_MS = 2000;

/** @param {Schemas["AuditStatus"] | Schemas["ContractStatus"]} status @param {Subject} subject */
function outcome({ state, report, reason, outdated }, subject) {
  const older = "An older engine wrote it, with fewer checks. Do not act on it before a new audit.";
  if (report)
    return [
      outdated && notice("warn", "This report is outdated", older),
      ...showReport(report, outdated ? undefined : subject),
    ];
  switch (state) {
    case "failed":
      return [failure("The audit failed", reason ?? "")];
    case "no-source": {
      const unknown = "Either it is not verified, or the explorers have not answered so far.";
      return [
        notice(
          "empty",
          "Not audited",
          reason ? `${sentence(reason)}.` : `No source has come for it. ${unknown}`,
        ),
      ];
    }
    case "retracted":
      return [notice("empty", "Retracted", "A reorg dropped the block that created it.")];
    default: {
      const work = "Each rewrite is compiled, run and measured. A large contract takes minutes.";
      return [notice("loading", "Auditing", work)];
    }
  }
}

/** The saving on real traffic, and the first note, which explains it. @param {Schemas["Report"] | null} [report] */
function takeSaving(report) {
  if (!report?.saving) return undefined;
  const { gas_per_day: gas, wei_per_day: wei } = report.saving;
  report.saving = null;
  const title = `${whole(gas)} gas (${eth(wei)}) a day on real traffic`;
  return notice(gas > 0 ? "good" : "", title, report.notes?.shift());
}

/**
 * A contract is followed even once its audit is done, since a reorg or an upgrade may withdraw it.
 * @template {Schemas["AuditStatus"] | Schemas["ContractStatus"]} Status
 * @param {HTMLElement} card @param {Subject} subject @param {AbortSignal} signal
 * @param {(status: Status) => Content} heading
 */
export function followReport(card, subject, signal, heading) {
  const trouble = el("div", { role: "status" }, notice("loading", "Loading"));
  const [top, body] = [el("div", "contents"), el("div", "contents")];
  let shown = "";
  card.replaceChildren(trouble, top, body);
  poll(signal, PAUSE_MS, async () => {
    try {
      /** @type {Status} */
      const status = await call(subject.path, { timeoutMs: 60_000 });
      if (signal.aborted) return;
      fill(trouble);
      // Usage and saving change with each block. Rebuilding the rest would close what is open in it.
      fill(top, heading(status), takeSaving(status.report));
      const rest = JSON.stringify([status.state, status.reason, status.outdated, status.report]);
      if (shown !== rest) {
        body.replaceChildren(...outcome(status, subject).filter((part) => part instanceof Node));
        shown = rest;
      }
      if (status.state === "done" && !("address" in status)) return "final";
    } catch (error) {
      fill(trouble, failure(shown ? "This may be out of date" : "There is nothing to show", error));
      if (error instanceof ApiError && error.status === 400) return "final";
    }
  });
}
