const SECONDS_BETWEEN_HEALTH_CHECKS = 5;
const FOR_LONGER_TEXT = "For more, use lrmt-jobs translate --file.";

// A page that can still change follows the server. Any other only checks that the server is there.
async function refresh() {
  const main = document.querySelector("main");
  const seconds = Number(main.dataset.refresh);
  await new Promise((resume) => setTimeout(resume, 1000 * (seconds || SECONDS_BETWEEN_HEALTH_CHECKS)));
  if (!document.hidden) {
    const address = seconds ? location.pathname + location.search : "/health";
    const page = await fetch(new URL(address, location.origin))
      .then((response) => (response.status < 500 ? response.text() : null))
      .catch(() => null);
    document.getElementById("offline").hidden = page !== null;
    const fresh = seconds && page && new DOMParser().parseFromString(page, "text/html").querySelector("main");
    if (fresh) update(main, fresh);
  }
  refresh();
}

// Changes only the nodes that differ. Replacing the others would lose their focus, scrolling and selection.
function update(node, fresh) {
  if (node.isEqualNode(fresh) || node.dataset?.keep !== undefined) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const isSame = (one, other) => one.nodeName === other.nodeName && one.id === other.id;
  let current = node.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const match = wanted.id ? [...node.children].find((child) => isSame(child, wanted)) : current;
    if (!match || !isSame(match, wanted)) {
      node.insertBefore(wanted, current);
      continue;
    }
    if (match.compareDocumentPosition(current ?? match) & Node.DOCUMENT_POSITION_PRECEDING) {
      while (current !== match) current = removeAndStep(current);
    } else if (match !== current) {
      node.insertBefore(match, current);
    }
    if (match === current) current = current.nextSibling;
    update(match, wanted);
  }
  while (current) current = removeAndStep(current);
}

function removeAndStep(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

// An answer is shown only if nothing has been asked or changed since its question.
let latestQuestion = 0;

function clearTranslation(form) {
  latestQuestion += 1;
  form.querySelector("output").textContent = "";
}

async function translate(form) {
  clearTranslation(form);
  if (!form.elements.text.value || !checkLength(form, FOR_LONGER_TEXT)) return;
  const question = latestQuestion;
  const output = form.querySelector("output");
  const [source, target] = form.elements.direction.value.split(" ");
  const body = JSON.stringify({ text: form.elements.text.value, source, target, keyboard: true });
  output.textContent = "Translating…";
  let answer;
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(new URL(form.getAttribute("action"), location.origin), { method: "POST", headers, body });
    answer = response.ok ? (await response.json()).translation : `Error: ${await response.text()}`;
  } catch {
    answer = "Error: the server did not answer.";
  }
  if (question === latestQuestion) output.textContent = answer;
}

document.addEventListener("submit", (event) => {
  if (event.target.id !== "try") return;
  event.preventDefault();
  translate(event.target);
});

document.addEventListener("input", (event) => {
  const form = event.target.form;
  if (form?.id !== "try") return;
  clearTranslation(form);
  checkLength(form, FOR_LONGER_TEXT);
  showKeysOf(form.elements.direction.value.split(" ")[0]);
});

document.addEventListener("keydown", (event) => {
  if (event.target.name !== "text" || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

refresh();
