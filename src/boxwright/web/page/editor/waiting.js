// A request that takes a while, during which nothing else is to be tapped.

import { inWords } from "../api.js";
import { element, withCode } from "../dom.js";
import { openDialog } from "../widgets/dialogs.js";
import { sentence, word } from "../words.js";
import { button } from "./fields.js";

// An upload may hold a large model, and teaching waits for parts to come.
const PATIENCE_MS = 10 * 60_000;

export function patience() {
  return AbortSignal.timeout(PATIENCE_MS);
}

/** Show `doing` until the request ends, and resolve to its answer. Or say why not, and give null. */
export async function waitFor(doing, failure, request) {
  const oncancel = (event) => event.preventDefault();
  const dialog = openDialog({ "aria-label": doing, oncancel }, element("h2", {}, doing), element("progress"));
  try {
    return await request;
  } catch (error) {
    tell(failure, [inWords(error)]);
    return null;
  } finally {
    dialog.close();
  }
}

/** Show the station's messages until they have been read. */
export function tell(title, messages) {
  const close = button(word("common.close"), () => dialog.close(), { class: "primary" });
  const dialog = openDialog(
    { "aria-label": title },
    element("h2", {}, title),
    messages.map((message) => element("p", { class: "message" }, withCode(sentence(message)))),
    element("div", { class: "buttons" }, close),
  );
}
