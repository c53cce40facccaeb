// What the attributes of a page mean: data-api, data-opens, data-href and data-filter.
import { call, leave } from "./api.js";
import { refresh } from "./live.js";

const TYPING_MS = 250;

function valuesOf(form) {
  const given = [...form.elements].filter(({ name, value, dataset }) => name && (value || "mayBeEmpty" in dataset));
  return Object.fromEntries(given.map(({ name, value, dataset }) => [name, dataset.json ? JSON.parse(value) : value]));
}

function send(form) {
  const [method, path] = form.dataset.api.split(" ");
  const file = form.querySelector("[type=file]")?.files[0];
  if (!file) return call(method, path, valuesOf(form));
  const progress = form.querySelector("progress");
  progress.hidden = false;
  const query = new URLSearchParams({ ...valuesOf(form), name: file.name });
  const show = (share) => (share < 1 ? (progress.value = share) : progress.removeAttribute("value"));
  return call(method, `${path}?${query}`, file, show).finally(() => (progress.hidden = true));
}

function tell(message, tone) {
  const notice = document.getElementById("told");
  notice.className = `notice ${tone}`;
  notice.textContent = message;
  notice.scrollIntoView({ block: "nearest" });
}

function showSecret({ secret, message }) {
  const dialog = document.getElementById("secret");
  dialog.querySelector("p").textContent = message;
  dialog.querySelector("pre").textContent = secret;
  dialog.onclose = () => (dialog.querySelector("pre").textContent = "");
  dialog.showModal();
}

async function submit(form, button) {
  const problem = form.querySelector("[role=alert]");
  button.disabled = true;
  problem?.replaceChildren();
  try {
    if (form.dataset.limit < form.querySelector("[type=file]")?.files[0].size) throw new Error(form.dataset.tooLarge);
    const answer = await send(form);
    form.closest("dialog")?.close();
    form.reset();
    if (form.dataset.then) {
      sessionStorage.told = answer.message;
      return leave(form.dataset.then.replace("{study}", answer.study_ids?.[0]));
    }
    if (answer.secret) showSecret(answer);
    else tell(answer.message, answer.ok === false ? "bad" : "good");
    await refresh();
  } catch (error) {
    if (problem) problem.textContent = error.message;
    else tell(error.message, "bad");
  } finally {
    button.disabled = false;
  }
}

function filter(form) {
  if (!form.checkValidity()) return;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}?${query}`);
  refresh();
}

let typing;
addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-filter]")) return;
  clearTimeout(typing);
  typing = setTimeout(filter, TYPING_MS, form);
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-api], [data-filter]")) return;
  event.preventDefault();
  clearTimeout(typing);
  if (form.dataset.api) submit(form, event.submitter);
  else filter(form);
});

addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  const row = target.closest("[data-href]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
  else if (target.closest("[data-closes]")) target.closest("dialog").close();
  else if (row && !target.closest("a, button") && getSelection().isCollapsed) location.assign(row.dataset.href);
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  const search = document.querySelector("[type=search]");
  if (search) search.select();
  else location.assign("/studies");
});

// A file dropped beside its field would replace the page.
const chooser = document.querySelector("[type=file]");
if (chooser) {
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    chooser.files = event.dataTransfer.files;
  });
}

if (sessionStorage.told) tell(sessionStorage.told, "good");
sessionStorage.removeItem("told");
