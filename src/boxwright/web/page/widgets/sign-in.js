// Signing in with a token, and out again. The page starts afresh after either.

import { forgetToken, inWords, request, storeToken } from "../api.js";
import { byId, element, setText } from "../dom.js";
import { listed, sentence, word, wordFor } from "../words.js";
import { openDialog } from "./dialogs.js";

// No token is this long, so a larger file was chosen by mistake.
const MAX_FILE_BYTES = 4096;

export function offerSignIn(link) {
  const form = byId("sign-in");
  const { token, file, stay, cancel } = form.elements;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(token.value.trim(), stay.checked);
  });
  file.addEventListener("change", async () => {
    token.value = (await file.files[0]?.slice(0, MAX_FILE_BYTES).text())?.trim() ?? "";
  });
  cancel.addEventListener("click", () => form.closest("dialog").close());
  link.on("status", () => {
    byId("account").hidden = false;
    setText(byId("account"), link.access.name ?? word("sign_in.sign_in"));
  });
  link.on("state", (state) => {
    if (state === "signed-out") showForm(byId("signed-out"), word("sign_in.needed_for_all"));
  });
  byId("account").addEventListener("click", () => {
    if (link.access.name !== null) showAccount(link.access);
    else showForm(openDialog({ "aria-label": word("sign_in.sign_in") }), word("sign_in.needed_to_configure"));
  });

  /** The one form stands in a dialog, or over the whole page if nothing can be seen without it. */
  function showForm(place, help) {
    place.append(form);
    form.reset();
    cancel.hidden = place.tagName !== "DIALOG";
    setText(byId("sign-in-help"), help);
    setText(byId("sign-in-problem"), "");
    token.focus();
  }
}

async function signIn(token, stay) {
  const problem = byId("sign-in-problem");
  if (!/^[ -~]+$/.test(token)) {
    setText(problem, word("sign_in.wrong_token"));
    return;
  }
  try {
    await request("api/access", { token });
  } catch (error) {
    setText(problem, sentence(inWords(error)));
    return;
  }
  storeToken(token, { stay });
  location.reload();
}

function showAccount(access) {
  function signOut() {
    forgetToken();
    location.reload();
  }
  const dialog = openDialog(
    { "aria-label": word("sign_in.account") },
    element("h2", {}, word("sign_in.signed_in_as", access)),
    element("p", {}, word("sign_in.rights", { rights: listed(access.rights.map((right) => wordFor("rights", right))) })),
    element(
      "div",
      { class: "buttons" },
      element("button", { onclick: () => dialog.close() }, word("common.close")),
      element("button", { class: "primary", onclick: signOut }, word("sign_in.sign_out")),
    ),
  );
}
