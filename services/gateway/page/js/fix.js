// Takes a report's fix away: the consents to choose from, the patch, and the fixed source.

import { diff, disclosure, el, fill } from "./dom.js";
import { count, whole } from "./format.js";
import { fixedFiles } from "./patch.js";
import { takeaway } from "./takeaway.js";

/** @type {Record<Schemas["Consent"], {choice: string, risk: string}>} */
export const CONSENTS = {
  layout: {
    choice: "Let storage move",
    risk: "Storage slots move, or the edit assumes that nothing delegates to the contract. Never put the result behind a proxy that is in use.",
  },
  settings: {
    choice: "Let settings change",
    risk: "The compiler's settings change. With via-IR, if two operands of one expression would both revert, the error may come from the other.",
  },
  tradeoff: { choice: "Accept trade-offs", risk: "Some calls cost more, so that the total falls." },
  model: {
    choice: "Accept a model's edits",
    risk: "A language model wrote the code, so read it first.",
  },
  vendored: {
    choice: "Edit bundled libraries",
    risk: "A copy of a library changes, so it no longer matches the release that was audited.",
  },
};

/** @param {Schemas["Patch"] | undefined} patch @param {string} [sent] */
function offer(patch, sent) {
  if (!patch?.diff) return [];
  const files = sent ? fixedFiles(sent, patch.diff) : [];
  return [
    takeaway("The patch", "gaswise.patch", patch.diff),
    ...files.map(({ path, text }) => takeaway(`Fixed ${path}`, path.replace(/.*\//, ""), text)),
    el(
      "p",
      "hint",
      "Run ",
      el("code", "", "git apply gaswise.patch"),
      " in the folder from which its paths start, and then your tests.",
    ),
    disclosure(["Read the patch"], () => [diff(patch.diff)]),
  ];
}

/** @param {Schemas["Patch"] | undefined} patch @param {boolean} canAllowMore */
function describe(patch, canAllowMore) {
  if (!patch) return "The edits were not checked together, so there is no patch.";
  if (!patch.diff)
    return canAllowMore
      ? "No edit applies without a consent above."
      : "None of the edits can go into a patch.";
  const saving = typeof patch.saving === "number" ? ` It saves ${whole(patch.saving)} gas.` : "";
  return `The patch holds ${count(patch.findings.length, "edit")}, verified as a whole.${saving}`;
}

/** @param {Schemas["Patch"][]} patches @param {string} [sent] The request, if this tab made it. */
export function fixPanel(patches, sent) {
  const consents = [...new Set(patches.flatMap(({ allow }) => allow))];
  /** @type {Set<Schemas["Consent"]>} */
  const allowed = new Set();
  const [status, files] = [el("p", { role: "status" }), el("div", "")];
  function show() {
    // As the patch routes choose.
    const fitting = patches.filter(({ allow }) => allow.every((need) => allowed.has(need)));
    const patch = fitting.sort((a, b) => a.allow.length - b.allow.length).at(-1);
    fill(status, describe(patch, allowed.size < consents.length));
    files.replaceChildren(...offer(patch, sent));
  }
  const choices = consents.map((consent) => {
    const box = el("input", { type: "checkbox" });
    box.addEventListener("change", () => {
      allowed[box.checked ? "add" : "delete"](consent);
      show();
    });
    const { choice, risk } = CONSENTS[consent];
    return el("label", "", box, el("span", "", `${choice}. `, el("span", "hint", risk)));
  });
  show();
  return el("div", "fix", el("h3", "", "Take the fix"), ...choices, status, files);
}
