// Numbers and times as text.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FEE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

/** @param {number} value */
export const whole = (value) => WHOLE.format(value).replace("-", "−");

/** @param {number} value */
export const signed = (value) => (value > 0 ? "+" : "") + whole(value);

/** Fees differ a millionfold between chains, so they keep digits and not decimals. @param {number} value */
export const fee = (value) => FEE.format(value);

/** @param {string} wei */
export const gwei = (wei) => `${fee(Number(wei) / 1e9)} gwei`;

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
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("-", " ");

/** @param {string} policy */
export const policyName = (policy) => (policy === "knn" ? "kNN" : words(policy));

/** @param {number} gain @returns {Tone} */
export const toneOf = (gain) => (gain > 0 ? "good" : gain < 0 ? "bad" : "");
