// What only the Your data tab does in the browser. It runs once for each part, as parts.js does.

const ESTIMATE_DELAY_MS = 300;

// The time beside Start follows the settings that it depends on.
let estimateTimer;
const estimateSoon = () => {
  clearTimeout(estimateTimer);
  estimateTimer = setTimeout(
    () => document.querySelector("#data-draft [data-action=estimate]")?.click(),
    ESTIMATE_DELAY_MS,
  );
};

element.addEventListener("input", ({ target }) => {
  if (target.matches("[name=steps], [name=preset], [name=outcome]")) estimateSoon();
});

watch("value", () => {
  // Gradio reuses the elements by position, so a column would get the role chosen for another.
  for (const select of element.querySelectorAll("select")) {
    const drawnOption = select.querySelector("[selected]") ?? select.options[0];
    drawnOption.selected = true;
  }

  // A redraw of the tab gives the time for the settings that were last sent, which may be older.
  if (element.closest("#data-duration")) estimateSoon();

  const receipt = element.querySelector("[data-action=key_shown]");
  if (receipt) {
    // Tell the server that a lock's key has reached the screen. Until then, it keeps the job.
    receipt.click();
    // A home's first lock lets Locket start, so the top of the page must stop saying otherwise.
    document.querySelector("#try-again")?.click();
  }
});
