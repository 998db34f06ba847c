// The Save button: the view on the screen as one HTML file.
import { html } from "./dom.js";
import { ask } from "./live.js";
import { here } from "./place.js";

// `onChange` is called when `isBusy` or `fault` has changed.
export function saver(onChange) {
  const saving = { isBusy: false, fault: "" };
  saving.save = async () => {
    if (saving.isBusy) return;
    Object.assign(saving, { isBusy: true, fault: "" });
    onChange();
    saving.fault = await download().catch(() => "the controller does not answer");
    saving.isBusy = false;
    onChange();
  };
  return saving;
}

// Returns why it failed, or an empty string.
async function download() {
  const { ref, ...settings } = here();
  const response = await ask(`api/page?${new URLSearchParams({ ...ref, ...settings })}`);
  if (!response.ok) return (await response.text()) || response.statusText;
  const href = URL.createObjectURL(await response.blob());
  html("a", { href, download: "aidc.html" }).click();
  URL.revokeObjectURL(href);
  return "";
}
