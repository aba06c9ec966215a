// Parts of the page that are marked data-refresh follow the server; the rest, with what was typed, stays.
async function refresh() {
  const seconds = Number(document.querySelector("[data-refresh]")?.dataset.refresh);
  if (!seconds) return;
  await new Promise((resume) => setTimeout(resume, 1000 * seconds));
  const response = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-refresh], #trial:not(:has(form))")) {
      const next = fresh.getElementById(part.id);
      if (next.outerHTML !== part.outerHTML) part.replaceWith(next);
    }
  }
  refresh();
}

async function translate(form) {
  const output = form.querySelector("output");
  const [source, target] = form.elements.direction.value.split(" ");
  const request = { text: form.elements.text.value, source, target, keyboard: true };
  output.textContent = "Translating…";
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(form.action, { method: "POST", headers, body: JSON.stringify(request) });
    output.textContent = response.ok ? (await response.json()).translation : `Error: ${await response.text()}`;
  } catch {
    output.textContent = "Error: the server did not answer.";
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.id !== "try") return;
  event.preventDefault();
  translate(event.target);
});

document.addEventListener("keydown", (event) => {
  if (event.target.name !== "text" || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-letter]")) return;
  const box = event.target.form.elements.text;
  box.setRangeText(event.target.textContent, box.selectionStart, box.selectionEnd, "end");
  box.focus();
});

refresh();
