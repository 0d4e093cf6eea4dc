// The browser's side of the Audit, Gate and Your data tabs. See locket_app/web/ui/action_tab.py.
//
// Gradio runs this script once for each part of a tab, and supplies:
//   element  the part's root element
//   props    its properties, of which `value` is its HTML
//   trigger  sends an event to Python: "submit" runs an action, and "select" redraws the tab after
//            signing in
//   watch    calls a function whenever a property has changed

const POLL_INTERVAL_MS = 1500;
const ESTIMATE_DELAY_MS = 300;
const CHAT_TAB_CHECK_MS = 200;
const DOWNLOAD_URL_LIFETIME_MS = 10_000;
const BYTE_ORDER_MARK = "\ufeff";
const TEXT_FIELDS = "[type=text], [type=number], [type=password], textarea";

const findTab = () => element.closest("[role=tabpanel]");

const sendAction = (action, fields) => {
  // The server refuses a change if the tab was drawn for another role than the caller has now.
  const banner = findTab().querySelector("[data-scope]");
  trigger("submit", { action, scope: banner?.dataset.scope, fields });
};

const readFields = (form) => Object.fromEntries(new FormData(form));

// What has been typed since this part's last form was submitted, by the field's name.
const unsentTexts = new Map();

// Gradio redraws a part by reusing its elements by position, and a field that the user has changed
// keeps its value. So a choice that was made for one column or key would pass to another. Only
// text that the server has not been sent yet may outlast a redraw.
const resetFields = () => {
  for (const form of element.querySelectorAll("form")) form.reset();
  for (const field of element.querySelectorAll(TEXT_FIELDS)) {
    if (unsentTexts.has(field.name)) field.value = unsentTexts.get(field.name);
  }
  if (!element.querySelector(TEXT_FIELDS)) unsentTexts.clear();
};

// The time beside Start follows the settings that it depends on.
let estimateTimer;
const estimateSoon = () => {
  clearTimeout(estimateTimer);
  estimateTimer = setTimeout(() => {
    const form = document.querySelector("#data-draft [name=steps]")?.form;
    if (form) sendAction("estimate", readFields(form));
  }, ESTIMATE_DELAY_MS);
};

// Saves an element's `data-text` as a file with the name in its `data-save`.
const saveAsFile = (source) => {
  const { save: fileName, text } = source.dataset;
  // With a byte-order mark, Excel reads a CSV file as UTF-8.
  const blob = fileName.endsWith(".csv")
    ? new Blob([BYTE_ORDER_MARK, text], { type: "text/csv" })
    : new Blob([text], { type: "application/octet-stream" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_URL_LIFETIME_MS);
};

const signIn = async (form) => {
  const password = form.elements.password.value;
  form.reset();
  const response = await fetch("owner", { method: "POST", body: password });
  if (response.ok) {
    document.dispatchEvent(new Event("locket-signed-in"));
    return;
  }
  const notice = form.nextElementSibling;
  notice.textContent = await response.text();
  notice.hidden = false;
};

// Every tab is redrawn by the part that holds its banner. The visitor's filters end with their role.
document.addEventListener("locket-signed-in", () => {
  unsentTexts.clear();
  resetFields();
  if (element.querySelector("[data-scope]")) trigger("select");
});

// owner_session.js reloads the page in the browser's other tabs.
const signOut = async () => {
  try {
    await fetch("owner", { method: "DELETE" });
  } finally {
    new BroadcastChannel("locket-signed-out").postMessage(null);
    location.reload();
  }
};

// The server forgets a new key once it has been shown, so only the browser can keep the earlier
// cards of new keys on the screen. The newest comes first.
let keptCards = [];

const drawKeptCards = () => {
  props.value = keptCards.map((card) => card.html).join("");
};

const keepEarlierCards = () => {
  if (!element.querySelector(".fresh")) {
    keptCards = [];
    return;
  }
  const keys = [...element.querySelectorAll("code")].map((code) => code.textContent);
  const earlierCards = keptCards.filter((card) => card.keys.some((key) => !keys.includes(key)));
  keptCards = [{ html: props.value, keys }, ...earlierCards];
  drawKeptCards();
};

const hideCard = (button) => {
  const cards = [...element.querySelectorAll(".fresh")];
  keptCards.splice(cards.indexOf(button.closest(".fresh")), 1);
  drawKeptCards();
};

// Tells the server that a new key or a task's outcome is on the screen. Until then, the server
// treats it as something that nobody has seen.
const confirmSeen = () => {
  const marker = element.querySelector("[data-unseen]");
  const isVisible = marker && !document.hidden && findTab().checkVisibility();
  if (isVisible) sendAction("seen", { ...marker.dataset });
};

const openDialog = (dialog) => {
  dialog.onclose = () => {
    props.value = "";
  };
  // A dialog in a tab that the user has left would be invisible, and would still block the page.
  if (findTab().checkVisibility()) {
    dialog.showModal();
  } else {
    props.value = "";
  }
};

const fillIn = (field, value) => {
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
};

// Opens the Chat tab, and puts a key into its key field and a question into its message box.
const tryInChat = async (key, question) => {
  document.querySelector("#chat-tab-button").click();
  // Gradio builds a tab when it is first opened, so the field may not exist yet.
  let keyField;
  while (!keyField) {
    await new Promise((resolve) => setTimeout(resolve, CHAT_TAB_CHECK_MS));
    keyField = document.querySelector("#chat-key input");
  }
  if (key) fillIn(keyField, key);
  if (question) {
    const messageBox = document.querySelector("#chat .message-field :is(input, textarea)");
    fillIn(messageBox, question);
    messageBox.focus();
  }
  window.scrollTo(0, 0);
};

// Files travel inside the action's request, because Gradio's own uploads are written to disk.
const readAsBase64 = (blob) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    // The result is a data URL, whose content follows the comma.
    reader.onloadend = () => resolve(reader.result?.split(",")[1] ?? "");
    reader.readAsDataURL(blob);
  });

// Returns each input's files under its name. If together they are over the limit, none is read.
const readFileFields = async (inputs) => {
  const allFiles = inputs.flatMap((input) => [...input.files]);
  const totalBytes = allFiles.reduce((sum, file) => sum + file.size, 0);
  const isTooLarge = inputs.some((input) => totalBytes > Number(input.dataset.limit));
  const fields = { too_large: isTooLarge };
  if (isTooLarge) return fields;
  for (const input of inputs) {
    const uploads = [];
    for (const file of input.files) {
      const name = file.webkitRelativePath || file.name;
      uploads.push({ name, content: await readAsBase64(file) });
    }
    fields[input.name || "files"] = uploads;
  }
  return fields;
};

// Sends what was just chosen in a file input: the data files, or one key file.
const uploadFiles = async (input) => {
  if (input.multiple) {
    sendAction("upload", { ...(await readFileFields([input])), replaces: input.dataset.replaces });
  } else {
    const [file] = input.files;
    // One byte past the limit is enough for the server to refuse the file.
    const content = await readAsBase64(file.slice(0, Number(input.dataset.limit) + 1));
    sendAction("upload", { file_name: file.name, content });
  }
  input.value = ""; // so that choosing the same file again counts as a change
};

// Sends a form's fields and files, with the `data-` attributes of the button that was pressed.
const submitForm = async (form, button) => {
  const { action, ...buttonFields } = button.dataset;
  const formFields = readFields(form);
  const fileFields = await readFileFields([...form.querySelectorAll("[data-with-form]")]);
  sendAction(action, { ...formFields, ...fileFields, ...buttonFields });
};

element.addEventListener("submit", (event) => {
  event.preventDefault(); // or the browser would put the fields, a key among them, in the URL
  const form = event.target;
  unsentTexts.clear();
  if ("signIn" in form.dataset) {
    signIn(form);
  } else {
    submitForm(form, event.submitter);
    form.closest("dialog")?.close();
  }
});

// These buttons submit no form.
element.addEventListener("click", ({ target }) => {
  const data = target.dataset ?? {};
  if ("save" in data) saveAsFile(target);
  if ("try" in data) tryInChat(target.closest("tr").querySelector("code").textContent);
  if ("ask" in data) {
    const key = findTab().querySelector(`[data-opens="${CSS.escape(data.adapter)}"] code`);
    tryInChat(key?.textContent, data.ask);
  }
  if ("hide" in data) hideCard(target);
  if ("close" in data) target.closest("dialog").close();
  if ("signOut" in data) signOut();
});

// A message of success may be untrue by the time that the user comes back to its tab. This listener
// captures, so that it runs while the tab that is being left is still visible.
document.addEventListener(
  "click",
  ({ target }) => {
    const isMessage = element.querySelector(":scope > .success:only-child");
    if (isMessage && target.closest("[role=tab]") && element.checkVisibility()) props.value = "";
  },
  { capture: true },
);

element.addEventListener("input", ({ target }) => {
  if (target.matches(TEXT_FIELDS)) unsentTexts.set(target.name, target.value);
  if (target.matches("#data-draft :is([name=steps], [name=preset], [name=outcome])")) estimateSoon();
});

element.addEventListener("change", ({ target }) => {
  if (target.name === "all_adapters" && target.value) {
    for (const select of target.form.querySelectorAll("td select")) {
      select.value = target.value;
    }
  } else if (target.files?.length && !("withForm" in target.dataset)) {
    uploadFiles(target);
  } else if (target.matches("[name^=role_], [name=kind], [name=operator], [name=method]")) {
    // These change what is stored or trained on, so the preview follows at once.
    target.form.querySelector("[data-action=preview]").click();
  } else if (target.matches("[name^=source_]")) {
    sendAction("list_columns", readFields(target.form));
  }
});

setInterval(() => {
  const isJobVisible = element.querySelector("[data-poll]")?.checkVisibility();
  if (isJobVisible) sendAction("poll", {});
  confirmSeen();
}, POLL_INTERVAL_MS);

// This runs after each redraw. It ends by scrolling to what needs the user's attention.
let hadJob = false;
watch("value", () => {
  resetFields();
  keepEarlierCards();
  setTimeout(confirmSeen); // after the tab's other parts have been redrawn too

  // A redraw of the tab gives the time for the settings that were last sent, which may be older.
  if (element.closest("#data-duration")) estimateSoon();
  // A home's first lock lets Locket start, so the top of the page must stop saying otherwise.
  if (element.querySelector(".fresh")) document.querySelector("#try-again")?.click();

  const dialog = element.querySelector("dialog:not([open])");
  if (dialog) openDialog(dialog);

  const download = element.querySelector("[data-once]");
  if (download) saveAsFile(download);

  const hasJob = Boolean(element.querySelector(".job"));
  const jobHasStarted = hasJob && !hadJob;
  hadJob = hasJob;
  const urgent = element.querySelector(".fresh, [data-urgent], .notice:not([hidden]):not(form *)");
  if (jobHasStarted || urgent) element.scrollIntoView({ block: "nearest" });
});
