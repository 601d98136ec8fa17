// The API's types are generated from schemas/json/openapi.json when tests/lint/web runs.
type Schemas = import("./openapi").components["schemas"];

declare const uPlot: typeof import("uplot");
type Plot = import("uplot");

/** What an element may hold. Strings are always text, and empty values are left out. */
type Content = Node | string | false | null | undefined;
type Tone = "good" | "warn" | "bad" | "";

/** Shows a view for the rest of the URL's fragment, until the signal is aborted. */
type View = (path: string[], signal: AbortSignal) => void;
