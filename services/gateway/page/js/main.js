// Shows the view that the URL's fragment names.

import { showAudit } from "./audit.js";
import { showDeployments } from "./deployments.js";
import { byId } from "./dom.js";
import { showPatterns } from "./patterns.js";
import { followAdvice } from "./timing.js";

/** Advice is followed on every view, for the header's badge. @type {Map<string, View>} */
const VIEWS = new Map([
  ["timing", () => {}],
  ["contracts", showDeployments],
  ["audit", showAudit],
  ["patterns", showPatterns],
]);

let shown = new AbortController();

function route() {
  const [asked = "", ...path] = location.hash.slice(1).split("/");
  const name = VIEWS.has(asked) ? asked : "timing";
  for (const view of VIEWS.keys()) {
    byId(`view-${view}`, HTMLElement).hidden = view !== name;
    const link = document.querySelector(`nav a[href="#${view}"]`);
    if (link) link.ariaCurrent = view === name ? "page" : null;
  }
  // The link that was followed may have gone with its view.
  if (document.activeElement?.closest("[hidden]")) document.querySelector("main")?.focus();
  shown.abort();
  shown = new AbortController();
  // The fragment may come from anyone's link, and its parts go into the API's paths.
  const plain = path.every((part) => /^\w[\w.-]*$/.test(part));
  VIEWS.get(name)?.(plain ? path : [], shown.signal);
}

addEventListener("hashchange", route);
route();
followAdvice();
