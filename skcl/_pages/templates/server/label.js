// The state comes whole from the server. An answer is taken only for an image that has been seen.
// No character is a shortcut, since a name may start with any. Only Enter or a click answers.

const MILLISECONDS_TO_SEE = 150;
const search = one("#search");
const percent = (share) => Math.round(100 * share);
const isTouchScreen = matchMedia("(pointer: coarse)").matches; // where the focus brings up a keyboard
let state = null;
let tags = new Map(); // for a model of tags: each that is shown, with its confidence and whether it is ticked
let working = false;
let turn = 0; // so that an older look at the server never replaces a newer state

// The tab's name is stored only while the page is away, so a copy of the tab makes up its own.
const tab = sessionStorage.getItem("tab") ?? crypto.getRandomValues(new Uint32Array(2)).join("-");
addEventListener("pageshow", () => sessionStorage.removeItem("tab"));
addEventListener("pagehide", () => sessionStorage.setItem("tab", tab));
const callAsTab = (action, body) => call(`/label/${action}?tab=${tab}`, body);

function choice(text, onclick, confidence = null) {
  const button = element("button", { onclick, role: "option", tabIndex: -1 }, element("span", {}, text));
  if (confidence !== null) button.append(element("small", {}, `${percent(confidence)}%`));
  button.append(element("kbd", { ariaHidden: true }, "Enter"));
  button.style.setProperty("--share", `${percent(confidence ?? 0)}%`);
  return button;
}

const knownClasses = () => [...new Set([...state.classes, ...tags.keys()])];

/** The classes that have the text: itself, then those that start with it, then the rest. */
function matches(text) {
  const wanted = searchable(text);
  const rank = (label) => [plain(label) === text, searchable(label) === wanted, searchable(label).startsWith(wanted), true].indexOf(true);
  return knownClasses().filter((label) => searchable(label).includes(wanted)).sort((a, b) => rank(a) - rank(b));
}

const tickedTags = () => [...tags].filter(([, { given }]) => given).map(([tag]) => tag);

function toggle(tag) {
  if (working) return;
  tags.set(tag, { confidence: null, ...tags.get(tag), given: !tags.get(tag)?.given });
  search.value = "";
  showChoices();
  tell(`${tags.get(tag).given ? "Ticked" : "Unticked"} “${tag}”.`);
  if (!isTouchScreen) search.focus({ preventScroll: true });
}

function tagChoice(tag) {
  const { given = false, confidence = null } = tags.get(tag) ?? {};
  return Object.assign(choice(tag, () => toggle(tag), confidence), { ariaChecked: given });
}

async function toggleNewTag(text) {
  if (text.includes(";") || text.endsWith("?") || text.toLowerCase() === "none") {
    return tell("Type one tag at a time. Its name has no ; or last ?, and is not none.", true);
  }
  const tag = await labelFor(text, knownClasses());
  if (tag !== null) toggle(tag);
}

/** Enter saves the ticked tags, unless a tag is marked: then it ticks or unticks that. */
function tagChoicesFor(text) {
  if (!text) {
    const save = () => answer(tickedTags().join(";") || "none", tickedTags().some((tag) => !state.classes.includes(tag)));
    const button = choice(`Save: ${tickedTags().join(", ") || "no tag"}`, save);
    button.className = "save";
    return [button, ...[...tags.keys()].map(tagChoice)];
  }
  const isKnown = knownClasses().some((tag) => plain(tag) === text);
  return [...matches(text).map(tagChoice), ...(isKnown ? [] : [choice(`New tag “${text}”`, () => toggleNewTag(text))])];
}

function choicesFor(text) {
  if (!state?.image) return [];
  if (hasTags) return tagChoicesFor(text);
  if (!text) return state.image.guesses.map(({ label, confidence }) => choice(label, () => answer(label), confidence));
  const known = matches(text).map((label) => choice(label, () => answer(label)));
  if (state.classes.some((label) => plain(label) === text)) return known;
  return [...known, choice(`New class “${text}”`, () => answerWithNewClass(text))];
}

const markedChoice = () => one("#marked");

/** The map is for the marked class or tag, if the model has it, and else for the model's answer. */
function showHeat() {
  const picture = one("#picture img");
  const label = markedChoice()?.firstChild.textContent;
  if (picture) drawHeat(picture, state.classes.includes(label) ? label : null).catch((error) => tell(error.message, true));
}

/** Mark the choice that Enter takes. */
function mark(button) {
  for (const other of all("#choices button")) {
    other.id = other === button ? "marked" : "";
    other.ariaSelected = other === button;
  }
  search.ariaActiveDescendantElement = button ?? null;
  if (showsHeat()) showHeat();
}

function moveMark(step) {
  const buttons = all("#choices button");
  mark(buttons.at((buttons.indexOf(markedChoice()) + step) % buttons.length));
  markedChoice()?.scrollIntoView({ block: "nearest" });
}

function showChoices() {
  const buttons = choicesFor(plain(search.value));
  one("#choices").replaceChildren(...buttons);
  one("#choices").scrollTop = 0;
  one("#no-classes").hidden = !state?.image || buttons.length > 0;
  mark(buttons[0]);
}

function showChecks(checks) {
  one("#accuracy").textContent = checks ? `${percent(checks.accuracy)}%` : "–";
  one("#interval").textContent = checks ? `${checks.interval.map(percent).join(" to ")}, with 95% confidence` : "";
  const skipped = checks?.n_skipped ? ` The low end counts ${counted(checks.n_skipped, "skipped one")} as wrong.` : "";
  one("#checks").textContent = checks
    ? `On the latest ${counted(checks.count, "random image")}, each guessed before it was learned.${skipped}`
    : "Every fifth image is drawn at random to measure this. The others are chosen for being hard.";
}

/** Show all but the image and its choices. */
function showTheRest() {
  const { inbox, n_labelled, n_waiting, n_skipped, to_undo, problem } = state;
  showChecks(state.checks);
  one("#counts").textContent = `${n_labelled} labelled, ${n_waiting} ${inbox.reading ? "ready" : "left"}${n_skipped ? `, ${n_skipped} skipped` : ""}`;
  one("#bring-back")?.toggleAttribute("hidden", !n_skipped);
  one("#back").disabled = !state.can_go_back;
  one("#undo").disabled = !to_undo;
  one("#undo").title = to_undo ? `Take back “${to_undo.label}” for ${to_undo.name}` : "";
  Object.assign(one("#progress"), { hidden: !inbox.reading, max: inbox.n_files || 1, value: inbox.n_read });
  one("#reading").textContent = [
    inbox.reading && `Read ${inbox.n_read} of ${counted(inbox.n_files, "file")}. You can label in the meantime.`,
    inbox.n_unreadable && `${counted(inbox.n_unreadable, "file")} cannot be read; the server's log names them.`,
    inbox.problem,
  ].filter(Boolean).join(" ");
  showError(problem ? `The model's file cannot be used, so no answer can be saved. ${problem}` : "");
}

function whyNoImage({ inbox, n_waiting, n_in_other_tabs }) {
  if (inbox.reading) return "Reading the inbox…";
  if (n_in_other_tabs) return "What is left is open in another tab.";
  return n_waiting ? "The images that are left are copies of learned ones." : "Nothing is left to label.";
}

async function pictureOf(next) {
  if (!next.image) return element("p", {}, whyNoImage(next));
  const picture = element("img", { src: `/images/${next.image.id}?large=1`, alt: next.image.name });
  return picture.decode().then(() => picture, () => element("p", {}, "This image cannot be shown."));
}

async function show(next) {
  one("#picture").replaceChildren(await pictureOf(next));
  state = next;
  if (hasTags) tags = new Map(state.image?.guesses.map((guess) => [guess.label, guess]));
  one("#name").textContent = state.image?.name ?? "";
  one("#random").hidden = !state.image?.random;
  one("#skip").disabled = !state.image;
  one("#likely").hidden = !state.likely_next.length;
  one("#likely .strip").replaceChildren(...state.likely_next.map((id) => element("img", { src: `/images/${id}`, alt: "" })));
  showChoices();
  showTheRest();
}

function tell(text, hasFailed = false) {
  one("#said").textContent = text;
  one("#said").className = hasFailed ? "warning" : "note";
  if (hasFailed) one("#said").scrollIntoView({ block: "nearest" });
}

async function act(action, body, done, notDone = "That was not done.") {
  if (working) return;
  [working, turn] = [true, turn + 1];
  search.value = "";
  if (isTouchScreen) search.blur();
  else search.focus({ preventScroll: true });
  tell("Saving…");
  let failure = null;
  try {
    await show(await callAsTab(action, body));
  } catch (error) {
    failure = `${notDone} ${error.message}`;
    await callAsTab("state").then(show, showChoices);
  }
  await new Promise((resolve) => setTimeout(resolve, MILLISECONDS_TO_SEE));
  tell(failure ?? done, failure !== null);
  working = false;
}

function answer(label, may_be_new = false) {
  const { id, name } = state.image;
  return act("answer", { image: id, label, may_be_new, tags_shown: [...tags.keys()] }, `Learned ${name} as “${label}”.`, `${name} was not learned.`);
}

async function answerWithNewClass(text) {
  if (working) return;
  const classes = state.classes;
  const label = await labelFor(text, classes);
  if (label !== null) answer(label, !classes.includes(label));
}

/** Follow the server. No other image takes the place of one that a person may be about to answer. */
async function look() {
  if (!working && !document.hidden && !one("dialog")) {
    const mine = ++turn;
    const next = await callAsTab("state").catch((error) => showError(error.message));
    if (next && mine === turn && !one("dialog")) {
      if (state?.image && next.image) {
        state = { ...next, image: state.image };
        showTheRest();
      } else {
        await show(next);
      }
    }
  }
  setTimeout(look, state?.inbox.reading || !state?.image ? 700 : 2000);
}

search.oninput = showChoices;
onHeatToggle(showHeat);
onEnter(search, () => markedChoice()?.click());
one("#skip").onclick = () => act("skip", { image: state.image.id }, `Skipped ${state.image.name}.`);
one("#back").onclick = () => act("back", {}, "");
one("#undo").onclick = () => {
  const { id, name, label } = state.to_undo;
  act("undo", { image: id }, `Took back “${label}” for ${name}.`, `“${label}” for ${name} was not taken back.`);
};
one("#bring-back")?.addEventListener("click", () => act("bring-back", {}, "The skipped images are back."));

/** The button that a key stands for. While there is text, these keys are for editing that. */
function buttonFor(event) {
  if (search.value || event.shiftKey || event.altKey) return null;
  if (event.ctrlKey || event.metaKey) return event.key.toLowerCase() === "z" ? one("#undo") : null;
  return { ArrowLeft: one("#back"), ArrowRight: one("#skip") }[event.key];
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing || one("dialog") || one("#controls").disabled) return;
  const button = buttonFor(event);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const isCommand = event.metaKey || (event.ctrlKey && !event.altKey); // AltGr is Ctrl and Alt
  const isCharacter = /^(\S|Dead|Process)$/u.test(event.key) && !isCommand;
  if (button) {
    event.preventDefault();
    if (!event.repeat) button.click();
  } else if (step) {
    event.preventDefault();
    search.focus();
    moveMark(step);
  } else if (event.key === "Escape") {
    search.value = "";
    showChoices();
  } else if (isCharacter) {
    search.focus(); // and the character goes there
  } else if (event.key === "Enter" && event.target === document.body) {
    markedChoice()?.click();
  }
});

if (!isTouchScreen) search.focus();
look();
