// The box of text in a form for translating: its limit, and its keys for letters that a keyboard lacks.

// Returns whether the text is short enough. If it is not, a notice says so and gives the advice.
function checkLength(form, advice) {
  const length = [...form.elements.text.value].length;
  const most = Number(form.dataset.mostCharacters);
  const notice = document.getElementById("too-long");
  notice.hidden = length <= most;
  notice.textContent =
    `This box takes ${most.toLocaleString("en")} characters, and the text has ${length.toLocaleString("en")}. ${advice}`;
  return notice.hidden;
}

function showKeysOf(language) {
  for (const key of document.querySelectorAll("[data-letter]")) key.hidden = key.dataset.letter !== language;
}

document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-letter]")) return;
  const box = event.target.form.elements.text;
  box.setRangeText(event.target.textContent, box.selectionStart, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
  box.focus();
});
