// Reloads a page that has shown the owner's data, once their sign-in has ended: because they signed
// out in any browser tab, because it expired, or because the app was restarted. A reload removes
// everything at once, including a new key that was tried in the chat, and its answers.
() => {
  const CHECK_INTERVAL_MS = 3000;
  let hasShownOwnersData = false;

  const reloadIfSignedOut = async () => {
    hasShownOwnersData ||= Boolean(document.querySelector("[data-scope=deployment]"));
    if (!hasShownOwnersData) return;
    const response = await fetch("owner", { method: "HEAD" }).catch(() => null);
    // Without an answer from Locket itself, a reload would only bring an error page.
    if (response?.headers.get("locket-signed-in") === "no") location.reload();
  };

  setInterval(reloadIfSignedOut, CHECK_INTERVAL_MS);
  // A browser slows the timers of a hidden tab, so parts.js also announces each sign-out.
  new BroadcastChannel("locket-signed-out").onmessage = reloadIfSignedOut;
  document.addEventListener("visibilitychange", reloadIfSignedOut);
}
