/** Get JSON, or with a body post it. A refusal is thrown, with the server's reason. */
async function call(path, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, post).catch(() => {
    throw new Error("The server does not answer. What it confirmed before is saved.");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server failed, with status ${response.status}.`);
}

function showError(text) {
  if (one("#error").textContent !== text) one("#error").textContent = text; // or it is read out again
}

/** Do `work`, and show its error if it has one. Gives whether it succeeded. */
async function attempt(work) {
  showError("");
  document.body.classList.add("busy");
  try {
    await work();
    return true;
  } catch (error) {
    showError(error.message);
    return false;
  } finally {
    document.body.classList.remove("busy");
  }
}

// The second half of a double click, or a key that is held, would act on what comes next.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), true);
document.addEventListener("keydown", (event) => {
  if (!event.repeat || event.key !== "Enter") return;
  event.preventDefault();
  event.stopPropagation();
}, true);

one("#error").onclick = ({ target }) => target.replaceChildren();

const showAbsent = (image) => image.replaceWith(element("div", { className: "absent" }, "file gone or replaced"));
for (const image of all("figure img")) {
  image.onerror = () => showAbsent(image);
  if (image.complete && image.currentSrc && !image.naturalWidth) showAbsent(image);
}
