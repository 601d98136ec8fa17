// Builds elements. Text reaches the page only through here, and never as markup.

/** Control and direction characters, which could make source read other than it compiles. */
const STEERING = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** @param {Content[]} content */
function nodes(content) {
  const spell = (/** @type {string} */ character) => `\\u{${character.charCodeAt(0).toString(16)}}`;
  return content.flatMap((part) => {
    if (!part) return [];
    return typeof part === "string" ? part.replaceAll("\r\n", "\n").replace(STEERING, spell) : part;
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes A string is the class.
 * @param {Content[]} content
 */
export function el(tag, attributes, ...content) {
  const element = document.createElement(tag);
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) if (value) element.setAttribute(name, value);
  element.append(...nodes(content));
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/** What pairs a node with its next version: its `data-key`, or else its kind. @param {Node} node */
const identity = (node) => (node instanceof HTMLElement && node.dataset.key) || node.nodeName;

/**
 * Changes only what differs, so a refresh keeps focus, scrolling and selection, and says nothing to
 * a screen reader unless there is news. The content must have no listeners.
 * @param {Element} parent
 * @param {Content[]} content
 */
export function fill(parent, ...content) {
  const spare = [...parent.childNodes];
  const wanted = nodes(content).map((part) => {
    const node = typeof part === "string" ? new Text(part) : part;
    const index = spare.findIndex((old) => identity(old) === identity(node));
    const [old] = index < 0 ? [] : spare.splice(index, 1);
    if (old && !old.isEqualNode(node)) update(old, node);
    return old ?? node;
  });
  for (const old of spare) old.remove();
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index] ?? null;
    if (node !== present) parent.insertBefore(node, present);
  });
  // Moving an element takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}

/** @param {Node} old @param {Node} node */
function update(old, node) {
  if (old instanceof Element && node instanceof Element) {
    for (const name of old.getAttributeNames())
      if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) old.setAttribute(name, value);
    fill(old, ...node.childNodes);
  } else {
    old.nodeValue = node.nodeValue;
  }
}

/** Text in which backticks mark code. @param {string} text */
export const prose = (text) =>
  el(
    "span",
    "",
    ...text.split("`").map((part, index) => (index % 2 ? el("code", "", part) : part)),
  );

/** @param {Content[]} items */
export const list = (items) => el("ul", "", ...items.map((item) => el("li", "", item)));

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => el("span", `badge ${tone}`, text);

/** @param {Tone | "empty" | "loading"} kind @param {string} title @param {Content} [detail] */
export const notice = (kind, title, detail) =>
  el("div", `notice ${kind}`, el("strong", "", title), detail);

/** @param {string} title @param {unknown} error */
export function failure(title, error) {
  const cause = error instanceof Error ? error.message : String(error);
  return notice("bad", title, cause.includes("\n") ? el("pre", "", cause) : cause);
}

/** @param {string} name @param {string} value @param {Tone} [tone] */
export const figure = (name, value, tone = "") =>
  el("div", "", el("dt", "", name), el("dd", tone, value));

/** @param {string} label @param {string[]} headings @param {Cell[][]} rows */
export function table(label, headings, rows) {
  const cell = (/** @type {Cell} */ value) =>
    Array.isArray(value) ? el("td", value[1], value[0]) : el("td", "", value);
  const head = el(
    "thead",
    "",
    el("tr", "", ...headings.map((text) => el("th", { scope: "col" }, text))),
  );
  const body = el("tbody", "", ...rows.map((row) => el("tr", "", ...row.map(cell))));
  return el(
    "div",
    { class: "scroll", tabindex: "0", role: "group", "aria-label": label },
    el("table", "", head, body),
  );
}

/** Lines of source. @param {string} text @param {(line: string) => string} [classOf] */
export function code(text, classOf = () => "") {
  const lines = el("code", "");
  for (const line of text.split(/(?<=\n)/)) lines.append(el("span", classOf(line), line));
  return el("pre", { class: "code", tabindex: "0" }, lines);
}

/** @param {string} text A unified diff. */
export function diff(text) {
  return code(text, (line) => {
    if (/^(@@|--- a\/|\+\+\+ b\/)/.test(line)) return "place";
    return line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "";
  });
}

/** Builds its body when it is first opened. @param {Content[]} summary @param {() => Content[]} body */
export function disclosure(summary, body) {
  const details = el("details", "", el("summary", "", ...summary));
  details.addEventListener("toggle", () => details.append(el("div", "", ...body())), {
    once: true,
  });
  return details;
}
