// The backup view: one button that saves a copy of the whole station.

import { saveAs, send } from "../api.js";
import { byId, element } from "../dom.js";
import { attempt } from "../widgets/dialogs.js";
import { sentence, word } from "../words.js";

export function backupView(link) {
  const form = byId("backup");
  link.on("status", () => {
    form.elements.save.disabled = !link.may("configure");
    byId("backup-right").hidden = link.may("configure");
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    byId("backup-result").replaceChildren();
    const offering = send("POST", "api/backup/link", { images: form.elements.images.checked });
    if (!(await attempt(word("backup.failed"), offering))) return;
    const { path, needs, notes } = await offering;
    // The browser writes it straight to the disk, since it can be larger than the memory.
    saveAs(path, "");
    byId("backup-result").replaceChildren(
      element("p", {}, word("backup.begun")),
      ...notes.map((note) => element("p", { class: "problem" }, sentence(note))),
      ...(needs.length > 0 ? [element("p", {}, word("backup.needs"))] : []),
      element("ul", {}, needs.map((need) => element("li", {}, need))),
    );
  });
  return { name: "backup", label: word("backup.tab") };
}
