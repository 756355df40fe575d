// What all pages share. Text reaches the page only as text, never as markup.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

/** The spelling that the model gives to a label. */
const plain = (text) => text.normalize().replaceAll("\u00a0", " ").trim();

/** What a search compares: no case, and no accents. */
const searchable = (text) => plain(text).normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

one("#filter")?.addEventListener("input", ({ target }) => {
  const wanted = searchable(target.value);
  for (const item of all("[data-labels]")) item.hidden = !searchable(item.dataset.labels).includes(wanted);
});
