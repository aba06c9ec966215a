const FOR_LONGER_TEXT = "For more, save it as a .txt file and send it as a document.";
const NO_ANSWER = "The server did not answer.";

const byId = (id) => document.getElementById(id);
const textForm = byId("text");
const documentForm = byId("document");
const output = byId("translation");

// Aborting a request drops its answer here, and ends its work on the server.
let textRequest = new AbortController();
let documentRequest = new AbortController();

class Refusal extends Error {}

function chosenLanguages() {
  const { source, target } = byId("direction").selectedOptions[0].dataset;
  return { source, target };
}

async function post(address, options) {
  // The page's own address may hold a password, which fetch would refuse.
  const response = await fetch(new URL(address, location.origin), { method: "POST", ...options });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

function showError(notice, error) {
  if (error.name === "AbortError") return;
  const message = error instanceof Refusal ? error.message : NO_ANSWER;
  notice.textContent = /^\w+ /.test(message) ? asSentence(message) : message;
  notice.hidden = false;
}

function asSentence(words) {
  return words[0].toUpperCase() + words.slice(1) + (/[.?]$/.test(words) ? "" : ".");
}

// Confidence only ranks the lines of one model, so no level of it is called sure or unsure.
function statusOf(lines) {
  const translated = lines.filter((line) => line.translation.trim());
  if (!translated.length) return "";
  const hasWarnings = lines.some((line) => line.warnings.length);
  const status = hasWarnings ? "Check the underlined text." : "No fault was detected, but it may still be wrong.";
  if (translated.length === 1) return status;
  const weakest = translated.reduce((least, line) => (line.confidence < least.confidence ? line : least));
  return `${status} The model is least sure of line ${lines.indexOf(weakest) + 1}.`;
}

function listDoubts(list, lines) {
  for (const line of lines.filter((each) => each.warnings.length)) {
    const item = byId("doubt").content.cloneNode(true);
    item.querySelector("strong").textContent = line.warnings.map(asSentence).join(" ");
    item.querySelector(".source").textContent = line.source;
    item.querySelector(".translated").textContent = line.translation;
    list.append(item);
  }
}

function clearText() {
  textRequest.abort();
  textRequest = new AbortController();
  for (const id of ["translation", "text-status", "text-doubts"]) byId(id).replaceChildren();
  byId("text-error").hidden = true;
  byId("copy").disabled = true;
}

async function translateText() {
  clearText();
  if (!checkLength(textForm, FOR_LONGER_TEXT)) return;
  const { signal } = textRequest;
  const body = JSON.stringify({ q: textForm.elements.text.value, ...chosenLanguages() });
  byId("text-status").textContent = "Translating…";
  try {
    const response = await post("/page/text", { headers: { "Content-Type": "application/json" }, body, signal });
    showLines(await response.json());
  } catch (error) {
    if (!signal.aborted) byId("text-status").replaceChildren();
    showError(byId("text-error"), error);
  }
}

function showLines(lines) {
  lines.forEach((line, number) => {
    const shown = document.createElement("span");
    shown.textContent = line.translation;
    shown.classList.toggle("doubtful", line.warnings.length > 0);
    output.append(number ? "\n" : "", shown);
  });
  listDoubts(byId("text-doubts"), lines);
  byId("text-status").textContent = statusOf(lines);
  byId("copy").disabled = !lines.some((line) => line.translation);
}

function clearDocument() {
  documentRequest.abort();
  documentRequest = new AbortController();
  for (const id of ["working", "finished", "document-error"]) byId(id).hidden = true;
  byId("document-doubts").replaceChildren();
}

async function translateDocument() {
  clearDocument();
  const { signal } = documentRequest;
  const progress = documentForm.querySelector("progress");
  const body = new FormData(documentForm);
  for (const [name, value] of Object.entries(chosenLanguages())) body.set(name, value);
  progress.removeAttribute("value");
  byId("working").hidden = false;
  try {
    const most = Number(documentForm.dataset.mostBytes);
    if (body.get("file").size > most) throw new Refusal(`This file is over ${most / 2 ** 20} MiB. Divide it.`);
    for await (const report of reportsIn(await post("/page/document", { body, signal }))) {
      if (report.error) throw new Refusal(report.error);
      if (report.address) return showDownload(report);
      if (report.progress) progress.value = report.progress;
    }
    throw new Refusal(NO_ANSWER);
  } catch (error) {
    showError(byId("document-error"), error);
    if (/column|encoding/.test(error.message)) documentForm.querySelector("details").open = true;
  } finally {
    if (!signal.aborted) byId("working").hidden = true;
  }
}

// Yields each line of JSON as it arrives.
async function* reportsIn(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

function showDownload({ name, address, flagged, lines }) {
  byId("download").href = address;
  byId("download").querySelector("bdi").textContent = name;
  const count = flagged === 1 ? "One passage needs" : `${flagged.toLocaleString("en")} passages need`;
  const shown = flagged > lines.length ? ` These are the ${lines.length} most doubtful.` : "";
  byId("flagged").textContent = flagged ? `${count} a closer look.${shown}` : "";
  byId("finished").hidden = false;
  listDoubts(byId("document-doubts"), lines);
}

// A browser picks its font for a script by the language, as it must for Urdu or Japanese.
function followLanguages() {
  const { source, target } = chosenLanguages();
  textForm.elements.text.lang = source;
  output.lang = target;
  showKeysOf(source);
}

for (const [form, translate] of [[textForm, translateText], [documentForm, translateDocument]]) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    translate();
  });
}

textForm.addEventListener("input", () => {
  clearText();
  checkLength(textForm, FOR_LONGER_TEXT);
});

textForm.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) textForm.requestSubmit();
});

byId("copy").addEventListener("click", () => {
  // navigator.clipboard is missing over plain HTTP, which is how colleagues reach this page.
  getSelection().selectAllChildren(output);
  document.execCommand("copy");
});

// A document that is being translated goes on, since its file's name will say which language it is in.
byId("direction").addEventListener("change", () => {
  clearText();
  followLanguages();
});

byId("stop").addEventListener("click", clearDocument);
documentForm.elements.file.addEventListener("change", () => {
  clearDocument();
  // These were for the last file, and would make this one be refused or misread.
  documentForm.elements.column.value = documentForm.elements.encoding.value = "";
});
window.addEventListener("pageshow", followLanguages);
