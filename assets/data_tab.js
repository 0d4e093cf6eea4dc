// What only the Your data tab does in the browser. It runs once for each part, as parts.js does.

const ESTIMATE_DELAY_MS = 300;

// The time beside Start follows the settings that it depends on.
let estimateTimer;
element.addEventListener("input", ({ target }) => {
  if (!target.matches("[name=steps], [name=preset], [name=outcome]")) return;
  clearTimeout(estimateTimer);
  estimateTimer = setTimeout(
    () => element.querySelector("[data-action=estimate]")?.click(),
    ESTIMATE_DELAY_MS,
  );
});

watch("value", () => {
  const receipt = element.querySelector("[data-action=key_shown]");
  if (!receipt) return;
  // Tell the server that a lock's key has reached the screen. Until then, it keeps the job.
  receipt.click();
  // A home's first lock lets Locket start, so the top of the page must stop saying that it has not.
  document.querySelector("#try-again")?.click();
});
