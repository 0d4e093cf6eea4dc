// Runs once for each part of a tab. Gradio supplies `element`, `trigger` and `watch`.

const act = (action, fields) => {
  const scope = element.closest("[role=tabpanel]").querySelector("[data-scope]")?.dataset.scope;
  trigger("submit", { action, scope, fields });
};

const save = ({ save: name, text }) => {
  // With a byte-order mark, Excel reads it as UTF-8.
  const isTable = name.endsWith(".csv");
  const type = isTable ? "text/csv" : "application/octet-stream";
  const href = URL.createObjectURL(new Blob([isTable ? "\ufeff" : "", text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
};

const signIn = async (form) => {
  const password = form.elements.password.value;
  form.reset();
  const response = await fetch("owner", { method: "POST", body: password });
  if (response.ok) return trigger("select");
  Object.assign(form.nextElementSibling, { hidden: false, textContent: await response.text() });
};

const tryInChat = async (secret) => {
  document.querySelector("#chat-tab-button").click();
  let field;
  while (!field) { // a tab is built when it is first opened
    await new Promise((resolve) => setTimeout(resolve, 200));
    field = document.querySelector("#chat-key input");
  }
  field.value = secret;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  window.scrollTo(0, 0);
};

const base64 = (blob) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result?.split(",")[1] ?? "");
    reader.readAsDataURL(blob);
  });

// Each input's files under its name. They go in the request: Gradio writes its uploads to disk.
const fileFields = async (inputs) => {
  const size = inputs.flatMap((input) => [...input.files]).reduce((sum, file) => sum + file.size, 0);
  const fields = { too_large: inputs.some((input) => size > Number(input.dataset.limit)) };
  for (const input of inputs) {
    const files = (fields[input.name || "files"] = []);
    for (const file of fields.too_large ? [] : input.files) {
      files.push({ name: file.webkitRelativePath || file.name, content: await base64(file) });
    }
  }
  return fields;
};

const sendFiles = async (input) => {
  if (input.multiple) {
    act("upload", await fileFields([input]));
  } else { // one byte past the limit is enough for the server to refuse it
    const [file] = input.files;
    const content = await base64(file.slice(0, Number(input.dataset.limit) + 1));
    act("upload", { file_name: file.name, content });
  }
  input.value = "";
};

element.addEventListener("submit", async (event) => {
  event.preventDefault(); // or the browser would put the fields, a key among them, in the address
  if ("signIn" in event.target.dataset) return signIn(event.target);
  const { action, confirm: question, ...extra } = event.submitter.dataset;
  if (question && !confirm(question)) return;
  const fields = Object.fromEntries(new FormData(event.target));
  const files = await fileFields([...event.target.querySelectorAll("[data-with-form]")]);
  act(action, { ...fields, ...files, ...extra });
});

element.addEventListener("click", async ({ target }) => {
  const data = target.dataset ?? {};
  if ("save" in data) save(data);
  if ("try" in data) tryInChat(target.closest("tr").querySelector("code").textContent);
  if ("hide" in data) props.value = "";
  if ("cancel" in data) trigger("stop");
  if ("signOut" in data) {
    await fetch("owner", { method: "DELETE" });
    trigger("select");
  }
});

element.addEventListener("change", ({ target }) => {
  if (target.name === "all_adapters" && target.value) {
    for (const select of target.form.querySelectorAll("td select")) select.value = target.value;
  }
  if (target.files?.length && !("withForm" in target.dataset)) sendFiles(target);
  // These change what is learnt, so the preview follows at once.
  else if (target.matches("[name^=role_], [name=kind], [name=operator]")) {
    target.form.querySelector("[data-action=preview]").click();
  }
});

setInterval(() => {
  if (element.querySelector("[data-poll]")?.checkVisibility()) act("poll", {});
}, 1500);

let wasBusy = false;
watch("value", () => {
  const once = element.querySelector("[data-once]");
  if (once) save(once.dataset);
  const busy = Boolean(element.querySelector(".job"));
  const calls = element.querySelector(".fresh, [data-urgent], .notice:not([hidden]):not(form *)");
  if ((busy && !wasBusy) || calls) element.scrollIntoView({ block: "nearest" });
  wasBusy = busy;
});
