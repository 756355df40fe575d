// Heat maps over a page's pictures. The key is no character, since a name may start with any.

const heatButton = one("#heat");
const showsHeat = () => heatButton.ariaPressed === "true";

/** Show a picture of the server's plain, or with what speaks for `label`, or else for the answer. */
async function drawHeat(image, label = null) {
  const plainURL = (image.dataset.plain ??= image.src);
  const url = new URL(plainURL);
  url.pathname += "/heat";
  if (label !== null) url.searchParams.set("label", label);
  const wanted = showsHeat() ? url.href : plainURL;
  if (image.dataset.wanted === wanted) return;
  image.dataset.wanted = wanted;
  let source = plainURL;
  if (showsHeat()) {
    const response = await fetch(url).catch(() => null);
    if (response?.ok) {
      const reader = new FileReader();
      reader.readAsDataURL(await response.blob());
      source = await new Promise((resolve) => (reader.onload = () => resolve(reader.result)));
    } else if (response?.status !== 404) {
      const { detail } = (await response?.json().catch(() => null)) ?? {};
      throw new Error(`There is no heat map. ${detail ?? "The server does not answer."}`);
    }
  }
  if (image.dataset.wanted === wanted) image.src = source;
}

/** Call `redraw` whenever the button or its key turns the heat maps on or off. */
function onHeatToggle(redraw) {
  heatButton.onclick = () => {
    heatButton.ariaPressed = !showsHeat();
    redraw();
  };
  document.addEventListener("keydown", (event) => {
    if (event.key !== "F2" || event.repeat || one("dialog")) return;
    event.preventDefault();
    heatButton.click();
  });
}
