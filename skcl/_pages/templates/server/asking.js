// Dialogs, and turning what a person types into a label.

const kindOfClass = hasTags ? "tag" : "class";
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Ask a question. Gives the value of the chosen [text, value], or null. The first has the focus. */
function ask(question, choices, detail = null) {
  const dialog = element("dialog", { ariaLabel: question });
  return new Promise((resolve) => {
    const finish = (value) => {
      dialog.close();
      dialog.remove();
      resolve(value);
    };
    const buttons = [...choices, ["Cancel", null]].map(([text, value]) =>
      element("button", { type: "button", onclick: () => finish(value) }, text));
    buttons[0].className = "primary";
    dialog.oncancel = () => finish(null);
    dialog.append(element("p", {}, question), detail ?? "", element("div", { className: "row" }, ...buttons));
    if (detail) onEnter(detail, () => buttons[0].click());
    document.body.append(dialog);
    dialog.showModal();
  });
}

function onEnter(field, act) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    act();
  });
}

async function askForName(question, verb, value = "") {
  const field = element("input", { type: "text", value, ariaLabel: "Name", autocomplete: "off" });
  if (one("#labels")) field.setAttribute("list", "labels");
  const answer = ask(question, [[verb, true]], field);
  field.select();
  return (await answer) && plain(field.value);
}

/** A label without case, accents and spacing, and that without each of its letters in turn. */
function slips(label) {
  const bare = searchable(label).replace(/[\s_-]/g, "") || label;
  const letters = bare.length > 2 && bare.length <= 100 ? [...bare.matchAll(/\p{L}/gu)] : [];
  return [bare, ...letters.map((letter) => bare.slice(0, letter.index) + bare.slice(letter.index + letter[0].length))];
}

/**
 * Turn typed text into a label, or null. A new class is asked about, unless the person has said that
 * it is `meantAsNew` and it looks like no other.
 */
async function labelFor(text, classes, meantAsNew = false) {
  const label = plain(text);
  const same = classes.find((other) => plain(other) === label);
  if (!label || same !== undefined) return same ?? null;
  const spellings = new Set(slips(label));
  const alike = classes.filter((other) => slips(other).some((slip) => spellings.has(slip))).slice(0, 3);
  if (meantAsNew && !alike.length) return label;
  const [known, fresh] = [alike.map((other) => [`Use “${other}”`, other]), [`Make a new ${kindOfClass}`, label]];
  return ask(`There is no ${kindOfClass} “${label}”.`, meantAsNew ? [fresh, ...known] : [...known, fresh]);
}

/** As `labelFor`, for each of the tags in a text. */
async function tagsFor(text, classes) {
  const parts = [];
  for (const part of text.split(";").map(plain).filter(Boolean)) {
    const name = part.replace(/\s*\?$/, "");
    const tag = name.toLowerCase() === "none" ? name : await labelFor(name, classes);
    if (tag === null) return null;
    parts.push(name === part ? tag : `${tag}?`);
  }
  return parts.join(";") || null;
}

const listedLabels = () => all("#labels option").map((option) => option.value);
