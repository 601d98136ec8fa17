// Numbers and times as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FEE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

/** @param {number} value */
export const whole = (value) => WHOLE.format(value).replace("-", "−");

/** @param {number} value */
export const signed = (value) => (value > 0 ? "+" : "") + whole(value);

/** Fees differ a millionfold between chains, so they keep digits and not decimals. @param {number} value */
export const fee = (value) => FEE.format(value);

/** Exact, since a max fee that is rounded down may not be enough. @param {string} wei */
export function gwei(wei) {
  const digits = wei.padStart(10, "0");
  return `${digits.slice(0, -9)}.${digits.slice(-9)}`.replace(/\.?0*$/, "");
}

/** @param {string} wei May be negative. */
export const eth = (wei) => `${fee(Number(wei) / 1e18).replace("-", "−")} ETH`;

/** An address or a hash, by its two ends. @param {string} hex */
export const short = (hex) => `${hex.slice(0, 6)}…${hex.slice(-4)}`;

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} ms */
export const time = (ms) => new Date(ms).toLocaleTimeString();

/** @param {number} ms */
export const dateAndTime = (ms) => new Date(ms).toLocaleString();

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} value @param {number} [decimals] @param {string} [unit] */
export function percent(value, decimals = 1, unit = "%") {
  return Number(value.toFixed(decimals)).toFixed(decimals).replace("-", "−") + unit;
}

/** @param {number} seconds */
export function duration(seconds) {
  const all = Math.round(seconds);
  const parts =
    all < 3600
      ? [`${Math.floor(all / 60)} min`, `${all % 60} s`]
      : [`${Math.floor(all / 3600)} h`, `${Math.floor((all % 3600) / 60)} min`];
  return parts.filter((part) => !part.startsWith("0")).join(" ") || "0 s";
}

/** @param {string} name Such as `data-handling`. */
export const words = (name) => sentence(name).replaceAll("-", " ");

/** @param {string} policy */
export const policyName = (policy) => (policy === "knn" ? "kNN" : words(policy));

/** @param {number} gain @returns {Tone} */
export const toneOf = (gain) => (gain > 0 ? "good" : gain < 0 ? "bad" : "");
