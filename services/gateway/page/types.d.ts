// The API's types are generated from schemas/json/openapi.json when tests/lint/web runs.
type Schemas = import("./openapi").components["schemas"];

declare const uPlot: typeof import("uplot");
type Plot = import("uplot");

/** What an element may hold. Strings are always text, and empty values are left out. */
type Content = Node | string | false | null | undefined;
type Tone = "good" | "warn" | "bad" | "";
type Cell = string | Node | [string, Tone];

/** What the URL's fragment says. */
type Place = { view: string; path: string[]; filters: Record<string, string> };
/** Shows a place until the signal is aborted. */
type View = (place: Place, signal: AbortSignal) => void;

/** What was audited: its path in the API, and the request's body if this tab sent it. */
type Subject = { path: string; sent?: string };
