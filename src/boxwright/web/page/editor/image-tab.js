// What guards the draft: the limits on the image, and the reference parts.

import { element } from "../dom.js";
import { ask, attempt } from "../widgets/dialogs.js";
import { measureRow } from "../widgets/measures.js";
import { badge } from "../widgets/record.js";
import { word } from "../words.js";
import { button, hint } from "./fields.js";
import { patience, tell, waitFor } from "./waiting.js";

export function imageTab(bench, link) {
  const { session, scene } = bench;
  const mayTeach = link.status.cameras.length > 0 && session.job.in_use;
  return [
    element("h3", {}, word("editor.image_limits")),
    button(word("editor.teach"), () => teach(session), { disabled: !mayTeach }),
    !mayTeach && hint(word("editor.teach_needs")),
    element("div", { id: "measures" }, (scene?.measures ?? []).map(measureRow)),
    element("h3", {}, word("editor.reference_parts")),
    hint(word("editor.reference_hint")),
    session.draft.reference_parts.map((part) => referenceRow(bench, part)),
  ];
}

async function teach(session) {
  const widen = element("input", { type: "checkbox" });
  const content = [
    element("p", {}, word("editor.teach_question")),
    element("label", { class: "tick" }, widen, word("editor.teach_widen")),
  ];
  if (!(await ask(word("editor.teach"), word("editor.teach_start"), ...content))) return;
  const options = { body: { widen: widen.checked }, signal: patience() };
  const teaching = session.command("POST", session.path("draft/teach"), options);
  const taught = await waitFor(word("editor.teaching"), word("editor.not_taught"), teaching);
  if (taught) tell(word("editor.taught"), taught.notes);
}

function referenceRow({ session, scenes }, { id, name, verdict, can_remove }) {
  async function show() {
    const parts = (await scenes.listParts()).filter((part) => part.is_reference);
    await scenes.showPart(parts.find((part) => part.id === id), 0, parts);
  }
  const remove = () =>
    attempt(word("editor.not_deleted"), session.edit("DELETE", `reference-parts/${encodeURIComponent(id)}`));
  return element(
    "div",
    { class: "reference row", "data-id": id },
    button([badge(verdict), element("span", {}, name)], () => attempt(word("editor.parts_not_read"), show())),
    can_remove && button(word("editor.delete"), remove, { "aria-label": word("editor.delete_named", { name }) }),
  );
}
