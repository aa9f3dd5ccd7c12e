// The review view's button that makes a marked part a reference part of its job.

import { send } from "../api.js";
import { element } from "../dom.js";
import { ask, attempt, notify } from "../widgets/dialogs.js";
import { word } from "../words.js";
import { button } from "./fields.js";

/** Give it in a list, which is empty for a part of no job, and where there is no station or no right. */
export function referenceButton(link, { record, mark }) {
  if (!link.status || !link.may("configure") || record.tags.job === undefined) return [];
  return [button(word("editor.make_reference"), () => makeReference(record, mark), { disabled: !mark })];
}

async function makeReference(record, mark) {
  const meaning = mark.quality === "bad" ? word("editor.bad_reference_hint") : word("editor.good_reference_hint");
  const question = word("editor.reference_question", { part: record.part });
  if (!(await ask(question, word("editor.add_to_draft"), element("p", {}, meaning)))) return;
  const draft = `api/jobs/${encodeURIComponent(record.tags.job)}/draft`;
  const adding = send("POST", draft).then(() => send("POST", `${draft}/reference-parts`, { part: record.id }));
  if (await attempt(word("editor.not_made_reference"), adding)) notify(word("editor.reference_in_draft"));
}
