// The buttons of findings.html. Each choice changes the model at once.

const classes = listedLabels();
const cardOf = (part) => part.closest(".finding");

/** The id and label of each image that a button is about. */
function imagesOf(button) {
  const own = button.closest("[data-id]");
  return (own ? [own] : all("[data-id]", cardOf(button))).map(({ dataset: { id, label } }) => ({ id, label }));
}

const describe = (image) => `${one("figcaption", image).textContent}, labelled “${image.dataset.label}”`;

function askToForget(button) {
  const own = button.closest("[data-id]");
  const other = all("[data-id]", cardOf(button)).find((image) => image !== own);
  const staying = other ? ` The other, ${describe(other)}, stays.` : "";
  const adapted = "trained" in own.dataset ? " It helped to train the encoder's adapted part, which goes with it." : "";
  return ask(`Forget ${describe(own)}?${staying}${adapted} Neither this nor any earlier change can then be undone.`, [["Forget it", true]]);
}

function close(card, outcome) {
  card.classList.add("decided");
  one("output", card).value = outcome;
  for (const control of all("button, input", card)) control.disabled = true;
}

function namesIn(label) {
  if (label === null) return [];
  return hasTags ? label.split(";").map((part) => part.replace(/\?$/, "")).filter((name) => name.toLowerCase() !== "none") : [label];
}

async function decide(button, label = null) {
  const { action } = button.dataset;
  const [card, images] = [cardOf(button), imagesOf(button)];
  const unlisted = namesIn(label).filter((name) => !classes.includes(name));
  let gone = [];
  card.inert = true;
  const done = await attempt(async () => {
    const reply = await call(`/${action}`, { images, label, may_be_new: unlisted.length > 0 });
    [gone, label] = [reply.gone, reply.tags ?? label];
  });
  card.inert = false;
  if (!done) return button.focus();
  classes.push(...unlisted);
  // The image may be in other findings too.
  for (const other of all("[data-id]")) {
    if (gone.includes(other.dataset.id)) close(cardOf(other), "Settled: one image is gone.");
    if (label !== null && other.dataset.id === images[0].id) one("b", other).textContent = other.dataset.label = label;
  }
  close(card, { relabel: `Relabelled “${label}”.`, confirm: "Confirmed.", forget: "Forgotten." }[action]);
  const cards = all(".finding:not([hidden])");
  cards.slice(cards.indexOf(card)).find((next) => !next.matches(".decided"))?.focus();
}

async function relabel(button) {
  const field = one("input", cardOf(button));
  const label = await (hasTags ? tagsFor : labelFor)(field.value, classes);
  if (label === null) return field.focus();
  field.value = label;
  return decide(button, label);
}

for (const button of all("[data-action=confirm]")) button.onclick = () => decide(button);
for (const button of all("[data-action=forget]")) button.onclick = async () => (await askToForget(button)) && decide(button);
for (const button of all("[data-action=relabel]")) {
  button.onclick = () => relabel(button);
  onEnter(one("input", cardOf(button)), button.onclick);
}

// Only the pictures in view get their maps, since each costs the server an answer.
const inView = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    inView.unobserve(target);
    const { suggested } = cardOf(target).dataset;
    drawHeat(target, hasTags ? null : suggested).catch((error) => showError(error.message));
  }
});
onHeatToggle(() => all(".finding img").forEach((image) => inView.observe(image)));
