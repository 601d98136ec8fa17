// Repeats work for as long as its view is shown.

/**
 * Rounds never overlap, so an old answer cannot overwrite a newer one.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {() => Promise<"final" | void>} round
 * @returns {() => void} Starts the next round at once.
 */
export function poll(signal, pauseMs, round) {
  let [hurried, wake] = [false, () => {}];
  const hurry = () => {
    hurried = true;
    wake();
  };
  // Browsers slow the timers of a hidden tab.
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    while (!signal.aborted) {
      hurried = false;
      if ((await round()) === "final") return;
      if (hurried) continue;
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, pauseMs);
      });
    }
  })();
  return hurry;
}
