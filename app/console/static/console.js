// Keyboard shortcuts, copy buttons, and a guard against the back/forward cache. Every page works without this file.

const shortcuts = new Map([
  ["/", focusSearch],
  ["j", () => step(1)],
  ["k", () => step(-1)],
]);

function focusSearch() {
  const field = document.getElementById("search");
  if (field) {
    field.focus();
    field.select();
  } else {
    location.assign("/console#search"); // the browser focuses a field that the address names
  }
}

function step(direction) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  const current = stops.indexOf(document.activeElement.closest("[data-stop]"));
  // With nothing chosen yet, start from what the reader is looking at.
  const next = current < 0 ? stops.find((stop) => stop.getBoundingClientRect().bottom > 0) : stops[current + direction];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select, textarea")) {
    if (event.key === "Escape") {
      event.preventDefault(); // or a search field would also lose its text
      event.target.blur();
    }
  } else if (shortcuts.has(event.key)) {
    event.preventDefault();
    shortcuts.get(event.key)();
  }
});

document.querySelector(".shortcuts")?.removeAttribute("hidden");

async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text); // a page on plain HTTP has no clipboard
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

for (const text of document.querySelectorAll(".clip > pre")) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  button.addEventListener("click", () => copy(button, text));
  text.after(button);
}

// Browsers keep even a `no-store` page for the Back button, and would show it after a sign-out or an erasure.
addEventListener("pagehide", (event) => event.persisted && (document.body.style.visibility = "hidden"));
addEventListener("pageshow", (event) => event.persisted && location.reload());
