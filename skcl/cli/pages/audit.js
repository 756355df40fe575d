const cards = [...document.querySelectorAll(".suspect")];
const box = (card) => card.querySelector("[type=checkbox]");
const choice = (card) => card.querySelector("[type=text]").value.trim();
const accepted = () => cards.filter((card) => box(card).checked && choice(card));

function refresh() {
  for (const card of cards) card.classList.toggle("accepted", box(card).checked);
  document.getElementById("count").value = `${accepted().length} accepted`;
}

function acceptShown(checked) {
  for (const card of cards) if (!checked || card.style.display !== "none") box(card).checked = checked;
  refresh();
}

// An apostrophe keeps a spreadsheet from running text as a formula; relabel takes it off again.
function cell(text) {
  const safe = /^'*(\s*[=+\-@]|[\t\r])/.test(text) ? `'${text}` : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function save() {
  const rows = accepted().map((card) => [card.dataset.id, card.dataset.path, card.dataset.label, choice(card)]);
  const lines = ["id,path,label,suggested", ...rows.map((row) => row.map(cell).join(","))];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
}

function filter(event) {
  const wanted = event.target.value.toLowerCase();
  for (const card of cards) {
    const shown = [card.dataset.label, choice(card)].some((label) => label.toLowerCase().includes(wanted));
    card.style.display = shown ? "" : "none";
  }
}

for (const card of cards) {
  card.addEventListener("input", (event) => {
    if (event.target.type === "text") box(card).checked = true;
    refresh();
  });
}
document.getElementById("save").onclick = save;
document.getElementById("all").onclick = () => acceptShown(true);
document.getElementById("none").onclick = () => acceptShown(false);
document.getElementById("filter").oninput = filter;
refresh();
