// Questions, and short notices of how a command went.

import { download, inWords } from "../api.js";
import { byId, element } from "../dom.js";
import { failure, word } from "../words.js";

const NOTICE_MS = 4000;
const PROBLEM_MS = 15_000;
let noticeTimer = null;

export function openDialog(attributes, ...children) {
  const dialog = element("dialog", attributes, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** Resolve to true if the person chose `action`, and to false if the dialog closed otherwise. */
export function ask(title, action, ...content) {
  const form = element(
    "form",
    { method: "dialog" },
    element("h2", {}, title),
    ...content,
    element(
      "div",
      { class: "buttons" },
      element("button", { type: "button", onclick: () => dialog.close() }, word("common.cancel")),
      element("button", { class: "primary", value: "yes" }, action),
    ),
  );
  const dialog = openDialog({ "aria-label": title }, form);
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"));
  });
}

export function notify(text, { isProblem = false } = {}) {
  const notice = byId("notice");
  notice.textContent = text;
  notice.className = isProblem ? "bad" : "";
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), isProblem ? PROBLEM_MS : NOTICE_MS);
}

/** Wait for a request and return whether it worked. If not, say `what` failed, and why. */
export async function attempt(what, request) {
  try {
    await request;
    return true;
  } catch (error) {
    notify(failure(what, inWords(error)), { isProblem: true });
    return false;
  }
}

/** Have a button download something. A report can take a while, so it shows that it is at work. */
export function downloadOnTap(button, path, queryOf) {
  button.addEventListener("click", async () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    await attempt(word("common.not_downloaded"), download(path, queryOf()));
    button.ariaBusy = "false";
  });
}
