// A class is renamed or merged only as the person last saw it. If it has changed, they are asked again.

const shown = all(".class").map(({ dataset }) => ({ label: dataset.labels, count: Number(dataset.count), stamp: dataset.stamp }));

function questionAbout(old, target, label) {
  const images = `the ${counted(old.count, "image")} of “${old.label}”`;
  return target ? `Join ${images} with the ${target.count} of “${target.label}”, under that name?` : `Give ${images} the name “${label}”?`;
}

async function rename(oldLabel, label) {
  let [old, target] = [oldLabel, label].map((wanted) => shown.find((entry) => entry.label === wanted));
  const verb = target ? "Merge" : "Rename";
  if (target && !(await ask(questionAbout(old, target), [[verb, true]]))) return;
  while (true) {
    const stamps = [old, target].filter(Boolean).map((entry) => entry.stamp);
    const { changed } = await call("/rename", { old: oldLabel, new: label, merge: Boolean(target), stamps });
    if (!changed) break;
    [old, target] = changed;
    if (!(await ask(`The images have changed in the meantime. ${questionAbout(old, target, label)}`, [[verb, true]]))) break;
  }
  location.reload();
}

for (const button of all("[data-merge]")) {
  button.onclick = async () => {
    const old = button.closest(".class").dataset.labels;
    const name = await (button.dataset.merge
      ? askForName(`Merge “${old}” into which class?`, "Next")
      : askForName(`A new name for “${old}”:`, "Rename", old));
    if (!name || name === old) return;
    const label = await labelFor(name, listedLabels().filter((other) => other !== old), !button.dataset.merge);
    if (label) await attempt(() => rename(old, label));
  };
}
